// The chosen node's card: its answer, its own columns, its reasons, and its neighbours or its history.

const UNFOLDED = 6; // rows of a list that show before "more"
let chosenNode; // undefined while the card is empty

const pair = (title, content) => element("tr", {}, element("th", {}, title), element("td", {}, content));
const titled = (title, parts) => (parts.length ? [element("h3", {}, title), ...parts] : []);

function folded(className, rows) {
  const list = (some) => element("table", { className }, ...some);
  if (rows.length <= UNFOLDED + 1) return rows.length ? [list(rows)] : [];
  const more = element("summary", {}, `${rows.length - UNFOLDED} more`);
  return [list(rows.slice(0, UNFOLDED)), element("details", {}, more, list(rows.slice(UNFOLDED)))];
}

function ownColumnsOf(node) {
  const kind = runOf(node);
  const row = node - (data.runs[kind - 1]?.[1] ?? 0);
  const { columns, missing } = data.cells[kind];
  const rows = columns.map(([name, cells]) => pair(name, element("bdi", {}, cells[row])));
  return [...folded("pairs own", rows), ...(missing ? [note(`${commas(missing)} more are not in this page.`)] : [])];
}

function chancesOf(node) {
  const flat = data.chances?.[node] ?? [];
  const rows = [];
  for (let at = 0; at < flat.length; at += 2) {
    const [position, chance] = [flat[at], flat[at + 1] / 1000];
    const bar = element("span", { className: "bar" });
    Object.assign(bar.style, { width: `${Math.ceil(70 * chance)}px`, background: data.colours[position] });
    const name = element("bdi", {}, data.names[position]);
    rows.push(tableRow("td", [name, element("span", {}, bar, percent(chance))]));
  }
  return folded("chances", rows);
}

function listedCard(node) {
  const keys = Object.keys(columns).filter(
    (key) => columns[key].place !== "nowhere" && columns[key].values[node] !== null,
  );
  const rows = (some) => some.map((key) => pair(columns[key].title, cell(key, node)));
  const list = (...some) => element("table", { className: "pairs" }, ...some);
  const inputs = data.file ? [pair("Your label", labelInput(node))] : [];
  return [
    list(...rows(keys.filter((key) => data.answers.includes(key))), ...inputs),
    ...titled("Its columns", ownColumnsOf(node)),
    ...titled("Reasons", reasonsOf(node)),
    ...titled("Each class's chance", chancesOf(node)),
    ...(data.past ? titled("History", pastOf(node)) : titled("Neighbours", neighboursOf(node))),
    ...titled("More", [list(...rows(keys.filter((key) => !data.answers.includes(key))))]),
  ];
}

const otherKindCard = (node) => [
  note(`A node of the kind ${kindOf(node)}. Only ${ownKind} is predicted.`),
  ...titled("Its columns", ownColumnsOf(node)),
  ...titled("Neighbours", neighboursOf(node)),
];

function showNode(node) {
  chosenNode = node;
  if (node === undefined) byId("card").replaceChildren(note("Nothing is chosen."));
  else {
    const parts = node < data.listed ? listedCard(node) : otherKindCard(node);
    byId("card").replaceChildren(element("h3", {}, element("bdi", {}, ids[node])), ...parts);
  }
  byId("card").scrollTop = 0;
  markChosenRow();
}
