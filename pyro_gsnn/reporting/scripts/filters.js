// The search and the filters, which choose the table's rows.

const NUMERIC = ["share", "number", "count"];
const filters = []; // each tells whether a node passes
const filterInputs = () => [...byId("filters").querySelectorAll("input, select:not(#view)")];
const passesFilters = (node) => filters.every((passes) => passes(node));

function addInputs(title, inputs) {
  byId("filters").append(element("label", {}, title, element("span", {}, ...inputs)));
  inputs.forEach((input) => (input.oninput = () => showRows()));
}

function addFilter(title, inputs, passes) {
  addInputs(title, inputs);
  filters.push(passes);
}

function addClassFilter(key, { title, values }) {
  const options = data.names.map((name, position) => new Option(name, position));
  const select = element("select", { id: `filter-${key}` }, new Option("any", ""), ...options);
  addFilter(title, [select], (node) => select.value === "" || [values[node]].flat().includes(+select.value));
}

function addRangeFilter(key, { title, kind, values }) {
  const [low, high] = ["from", "to"].map((end) =>
    element("input", {
      type: "number",
      step: "any",
      id: `${key}-${end}`,
      placeholder: end,
      ariaLabel: `${title} ${end}`,
    }),
  );
  const bound = (input) => input.value / (kind === "share" ? 100 : 1);
  const within = (value) =>
    (!low.value || (value !== null && value >= bound(low))) &&
    (!high.value || (value !== null && value <= bound(high)));
  addFilter(kind === "share" ? `${title}, %` : title, [low, high], (node) => within(values[node]));
}

function setUpFilters() {
  addInputs("Search", [element("input", { type: "search", id: "search", placeholder: "a node's id" })]);
  for (const [key, column] of Object.entries(columns).filter(([, column]) => column.place === "filter")) {
    (NUMERIC.includes(column.kind) ? addRangeFilter : addClassFilter)(key, column);
  }
}

const searchText = () => byId("search").value.trim();

// From 0 for the very id to 3 for a part of it, and Infinity for no match. A node's id matches all its examples.
function distance(id, text) {
  const whole = data.past && id !== text ? exampleParts(id)[0] : id;
  if (whole === text) return 0;
  if (whole.toLowerCase() === text.toLowerCase()) return 1;
  const at = id.toLowerCase().indexOf(text.toLowerCase());
  return at < 0 ? Infinity : at ? 3 : 2;
}

// Those of the nodes that match the search, the closest first; with times, then the latest first.
function searched(nodes) {
  const text = searchText();
  if (!text) return nodes;
  const found = nodes.map((node) => [distance(ids[node], text), node]).filter(([far]) => far < Infinity);
  const time = (node) => (data.past ? exampleParts(ids[node])[1] : "");
  found.sort(([far, node], [otherFar, other]) => far - otherFar || time(other).localeCompare(time(node)));
  return found.map(([, node]) => node);
}
