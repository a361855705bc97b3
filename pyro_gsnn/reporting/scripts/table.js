// The table of nodes: DataTables sorts and pages it, and these filters choose its rows.

const NUMERIC = ["share", "number", "count"];
const filters = []; // each has test(node) and clear()
let table;
let view; // the nodes on offer, in their order; undefined for all

function addFilter(title, inputs, test) {
  byId("filters").append(element("label", {}, title, element("span", {}, ...inputs)));
  inputs.forEach((input) => (input.oninput = () => table.draw()));
  filters.push({ test, clear: () => inputs.forEach((input) => (input.value = "")) });
}

function addSearch() {
  const input = element("input", { type: "search", id: "search", placeholder: "a node's id" });
  addFilter("Search", [input], (node) => ids[node].toLowerCase().includes(input.value.trim().toLowerCase()));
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

function tableColumn(key) {
  const { title, kind, values } = columns[key];
  const numeric = NUMERIC.includes(kind);
  const blank = kind === "count" ? Infinity : -Infinity; // ranks are read upwards, and scores downwards
  const order = (node) => (numeric ? (values[node] ?? blank) : cellText(key, node));
  return {
    ...{
      title,
      name: key,
      data: null,
      type: numeric ? "num" : "string-utf8",
      orderSequence: ["asc", "desc"],
    },
    render: (node, use) => (use === "display" ? cell(key, node.at) : order(node.at)),
  };
}

function showView(chosen) {
  view = chosen;
  const nodes = view?.nodes ?? Array.from({ length: data.listed }, (_, node) => node);
  for (const [key, { place }] of Object.entries(columns)) {
    table
      .column(`${key}:name`)
      .visible(["table", "filter"].includes(place) || !!view?.columns.includes(key), false);
  }
  const missing = view ? view.total - nodes.length : 0;
  byId("view-note").textContent = missing ? `${commas(missing)} more are not in this page.` : "";
  table
    .clear()
    .rows.add(nodes.map((at) => ({ at })))
    .order([])
    .draw();
  if (nodes.length) showNode(nodes[0]);
}

// For links from other sections: the key of a view, or a view that the list doesn't have.
async function goToView(chosen) {
  await tableReady;
  filters.forEach((filter) => filter.clear());
  byId("view").querySelector('[value="linked"]')?.remove();
  if (typeof chosen !== "string") {
    views.linked = chosen;
    byId("view").append(new Option(chosen.title, "linked"));
  }
  byId("view").value = typeof chosen === "string" ? chosen : "linked";
  showView(views[byId("view").value]);
  byId("nodes").scrollIntoView();
}

// A cell names its classes; a pooled row or column stands for all that have none of their own.
function confusionView({ dataset, title }) {
  const shown = new Set(JSON.parse(byId("matrix").dataset.classes));
  const matches = (value, wanted) =>
    value !== null && (wanted === "other" ? !shown.has(value) : value === +wanted);
  const inCell = (guess, node) =>
    matches(guess, dataset.guess) && matches(columns.known.values[node], dataset.truth);
  const nodes = columns.guess.values.flatMap((guess, node) => (inCell(guess, node) ? [node] : []));
  return { title, nodes, total: +dataset.count, columns: ["guess"] };
}

async function setUpTable() {
  byId("view").append(...Object.entries(views).map(([key, { title }]) => new Option(title, key)));
  byId("view").onchange = () => showView(views[byId("view").value]);
  const DataTable = await tableLibrary;
  addSearch();
  for (const [key, column] of Object.entries(columns).filter(([, column]) => column.place === "filter")) {
    (NUMERIC.includes(column.kind) ? addRangeFilter : addClassFilter)(key, column);
  }
  table = new DataTable(byId("node-table"), {
    columns: [
      {
        title: data.rowTitle,
        data: null,
        type: "string-utf8",
        render: ({ at }, use) => (use === "display" ? nodeLink(at) : ids[at]),
      },
      ...Object.keys(columns).map(tableColumn),
    ].map((column) => ({ ...column, searchable: false })),
    autoWidth: false,
    pageLength: 15,
    layout: { topStart: null, topEnd: null, bottomEnd: { paging: { buttons: 5, firstLast: false } } },
    language: { entries: { _: `${data.rowTitle.toLowerCase()}s`, 1: data.rowTitle.toLowerCase() }, zeroRecords: "No node in this page matches." },
  });
  table.search.fixed("filters", (_, { at }) => filters.every((filter) => filter.test(at)));
  showView(undefined);
  if (views.explained) showNode(views.explained.nodes[0]);
}
