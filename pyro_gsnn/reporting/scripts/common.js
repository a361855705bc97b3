// The page's data, and small helpers. Users' text only ever becomes text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { columns, ids, views } = data;
const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A node is its position in `ids`: first the listed ones, then those of other kinds that have a card too.
const runOf = (node) => data.runs.findIndex(([, end]) => node < end);
const kindOf = (node) => data.runs[runOf(node)][0];
const ownKind = data.runs[0][0];
const hasCard = (node) => node < data.neighbours.length;
const listedNodes = Array.from({ length: data.listed }, (_, node) => node);
const nodesById = new Map(listedNodes.map((node) => [ids[node], node]));
const nodeWithId = (id) => nodesById.get(id);

// An example's id is its node's and its time, as in "c17 @ 2024-03-01".
const AT = " @ ";
const exampleParts = (id) => [id.slice(0, id.lastIndexOf(AT)), id.slice(id.lastIndexOf(AT) + AT.length)];

const note = (...parts) => element("p", { className: "note" }, ...parts);
const tableRow = (tag, cells) => element("tr", {}, ...cells.map((content) => element(tag, {}, content)));
const linkButton = (text, onclick) => element("button", { className: "link", onclick }, element("bdi", {}, text));
const nodeLink = (node, text = shortened(ids[node], 60)) =>
  Object.assign(linkButton(text, () => goToNode(node)), { title: ids[node] });
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const commas = (number) => number.toLocaleString("en", { maximumSignificantDigits: 9 });
const shortened = (text, width) =>
  text.length <= width ? text : `${text.slice(0, width / 2)}…${text.slice(1 - width / 2)}`;

function valueText(kind, value) {
  if (value === null) return "";
  if (kind === "class") return data.names[value];
  if (kind === "classes") return value.map((position) => data.names[position]).join(", ") || "none";
  if (kind === "share") return percent(value);
  if (kind === "interval") return value.map((end) => valueText("number", end) || "any").join(" to ");
  if (kind === "number")
    return value.toLocaleString(
      "en",
      Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 },
    );
  return kind === "count" ? commas(value) : value;
}

const cellText = (key, node) => valueText(columns[key].kind, columns[key].values[node]);

function cell(key, node) {
  const { kind, values } = columns[key];
  const text = element("bdi", {}, cellText(key, node));
  if (kind !== "class" || values[node] === null) return text;
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = data.colours[values[node]];
  return element("span", { title: data.classes[values[node]] }, swatch, text);
}
