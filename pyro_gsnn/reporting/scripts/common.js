// The page's data, and small helpers. Users' text only ever becomes text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { columns, ids, views } = data;
const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const nodeLink = (node) =>
  element(
    "button",
    { className: "link", title: ids[node], onclick: () => goToNode(node) },
    element("bdi", {}, shortened(ids[node], 60)),
  );
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const commas = (number) => number.toLocaleString("en", { maximumSignificantDigits: 9 });
const shortened = (text, width) =>
  text.length <= width ? text : `${text.slice(0, width / 2)}…${text.slice(1 - width / 2)}`;

function valueText(kind, value) {
  if (value === null) return "";
  if (kind === "class") return data.names[value];
  if (kind === "classes") return value.map((position) => data.names[position]).join(", ") || "none";
  if (kind === "share") return percent(value);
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
