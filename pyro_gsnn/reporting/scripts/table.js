// The table of nodes. DataTables sorts and pages the rows that the view, the search and the filters leave.

const OTHERS_OFFERED = 5; // matches of other kinds
let table;
const currentView = () => views[byId("view").value]; // undefined for all nodes

function tableColumn(key) {
  const { title, kind, values } = columns[key];
  const numeric = NUMERIC.includes(kind) || kind === "interval";
  const blank = kind === "count" ? Infinity : -Infinity; // ranks are read upwards, and scores downwards
  const order = (node) => (numeric ? ([values[node]].flat()[0] ?? blank) : cellText(key, node));
  return {
    title: plain(title),
    name: key,
    data: null,
    type: numeric ? "num" : "string-utf8",
    orderSequence: ["asc", "desc"],
    render: (node, use) => (use === "display" ? cell(key, node.at) : order(node.at)),
  };
}

function markChosenRow() {
  for (const row of byId("node-table").querySelectorAll("tr[data-at]")) {
    row.classList.toggle("chosen", +row.dataset.at === chosenNode);
  }
}

function showAllMatches() {
  filterInputs().forEach((input) => input.id === "search" || (input.value = ""));
  byId("view").value = "";
  showView();
}

// What the table leaves out, so that a missing node is never taken for one that doesn't exist.
function omissions(rows, matches) {
  const view = currentView();
  const missing = view ? view.total - view.nodes.length : 0;
  if (!searchText()) return missing ? [`${commas(missing)} more are not in this page.`] : [];
  const shown = new Set(rows);
  const hidden = matches.filter((node) => !shown.has(node));
  const others = searched([...data.neighbours.keys()].slice(data.listed)).slice(0, OTHERS_OFFERED);
  const parts = others.flatMap((node) => [nodeLink(node), ` is of the kind ${kindOf(node)}. `]);
  if (hidden.length) {
    const hiding = `“Show” or a filter hides ${commas(hidden.length)} of the matches, such as `;
    parts.unshift(hiding, nodeLink(hidden[0]), ". ", linkButton("Show all matches.", () => step(showAllMatches)), " ");
  }
  if (!matches.length && !others.length) parts.push(`No id in this page holds “${searchText()}”. `);
  if (data.rows) parts.push("The page lists only a part of the nodes, and the search covers those.");
  return parts;
}

// After a search, a sort or a new page, the card must not stay on a node that the reader has moved on from.
const showFirstRow = () => showNode(table.rows({ page: "current" }).data()[0]?.at);

function showRows() {
  const matches = searched(listedNodes);
  const passing = searched(currentView()?.nodes ?? listedNodes).filter(passesFilters);
  const exact = searchText() ? matches.filter((node) => distance(ids[node], searchText()) === 0) : [];
  const rows = [...new Set([...exact, ...passing])];
  const forced = rows.length > passing.length ? ["An exact id is listed whatever the other choices. "] : [];
  byId("view-note").replaceChildren(...forced, ...omissions(rows, matches));
  if (searchText()) table.order([]);
  table.clear();
  table.rows.add(rows.map((at) => ({ at }))).draw();
}

function showView() {
  for (const [key, { place }] of Object.entries(columns)) {
    const visible = ["table", "filter"].includes(place) || !!currentView()?.columns.includes(key);
    table.column(`${key}:name`).visible(visible, false);
  }
  table.order([]);
  showRows();
}

// Takes the key of a view, or a view that the list doesn't have.
function chooseView(chosen) {
  byId("view").querySelector('[value="linked"]')?.remove();
  if (typeof chosen !== "string") {
    views.linked = chosen;
    byId("view").append(new Option(chosen.title, "linked"));
  }
  byId("view").value = typeof chosen === "string" ? chosen : "linked";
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
  const DataTable = await loadDataTable();
  const noun = data.rowTitle.toLowerCase();
  const idColumn = {
    title: data.rowTitle,
    data: null,
    type: "string-utf8",
    render: ({ at }, use) => (use === "display" ? nodeLink(at) : ids[at]),
  };
  table = new DataTable(byId("node-table"), {
    columns: [idColumn, ...Object.keys(columns).map(tableColumn)],
    searching: false,
    autoWidth: false,
    pageLength: 20,
    layout: { topStart: null, topEnd: null, bottomEnd: { paging: { buttons: 5, firstLast: false } } },
    language: { entries: { _: `${noun}s`, 1: noun }, emptyTable: `No ${noun} is left by these choices.` },
    createdRow: (row, { at }) => {
      row.dataset.at = at;
      row.onclick = ({ target }) => target.closest("button") || goToNode(at);
    },
  });
  table.on("draw", showFirstRow);
  setUpFilters();
  byId("view").onchange = showView;
  chooseView(["likeliest", "asked"].find((key) => key in views) ?? "");
  showView();
}
