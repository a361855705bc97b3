// Labels that the reader gives.

const newLabels = new Map(); // by node: a class's position, a list of them, or a number
const labelKind = columns.predicted.kind;

const NEW_CLASS = "new";
const STORAGE_KEY = `pyro_gsnn labels ${data.key}`;
const fittedClasses = data.classes.length;

// The tab keeps the labels, so that they outlast Back and a reload. A sandboxed frame has no storage.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

function storeLabels() {
  const labels = [...newLabels].map(([node, label]) => [ids[node], label]);
  const stored = JSON.stringify({ labels, classes: data.classes.slice(fittedClasses) });
  withStorage((storage) => storage.setItem(STORAGE_KEY, stored));
}

function restoreLabels() {
  const stored = JSON.parse(withStorage((storage) => storage.getItem(STORAGE_KEY)) ?? "null");
  stored?.classes.forEach(addClass);
  for (const [id, label] of stored?.labels ?? []) {
    if (nodeWithId(id) !== undefined) newLabels.set(nodeWithId(id), label);
  }
}

const addClass = (name) => [data.classes, data.names].forEach((names) => names.push(name));

// Stands in for a list of classes until the name is typed.
function newClassInput(node) {
  const input = element("input", { placeholder: "the class's name", ariaLabel: `New class of ${ids[node]}` });
  input.dataset.node = node;
  input.onblur = () => {
    const name = input.value.trim();
    if (name && !data.classes.includes(name)) addClass(name);
    input.onblur = null;
    setLabel(node, name ? data.classes.indexOf(name) : undefined);
    refreshInputs("[data-node]");
  };
  input.addEventListener("keydown", (event) => event.key === "Enter" && input.blur());
  return input;
}

function refreshInputs(selector, except) {
  for (const input of document.querySelectorAll(selector)) {
    if (input !== except) input.replaceWith(labelInput(+input.dataset.node));
  }
}

function setLabel(node, label) {
  if (label === undefined) newLabels.delete(node);
  else newLabels.set(node, label);
  storeLabels();
  showLabelFile();
}

function labelInput(node) {
  const current = newLabels.get(node);
  let input;
  if (labelKind === "number") {
    input = element("input", { type: "number", step: "any", value: current ?? "" });
  } else {
    const option = (name, position) => new Option(name, position, false, [current].flat().includes(position));
    input = element("select", labelKind === "classes" ? { multiple: true, size: 3 } : {});
    const options = data.names.map(option);
    input.append(
      ...(input.multiple
        ? [new Option("(none)", -1, false, current?.length === 0), ...options]
        : [new Option(""), ...options, new Option("(a new class…)", NEW_CLASS)]),
    );
  }
  input.ariaLabel = `Label of ${ids[node]}`;
  input.dataset.node = node;
  input.onchange = () => {
    if (input.value === NEW_CLASS) {
      const typed = newClassInput(node);
      input.replaceWith(typed);
      return typed.focus();
    }
    const label = input.multiple
      ? [...input.selectedOptions].map((option) => +option.value).filter((at) => at >= 0)
      : +input.value;
    setLabel(node, input.value === "" ? undefined : label);
    refreshInputs(`[data-node="${node}"]`, input);
  };
  return input;
}

// The short lists beside the text: the head of a view, with an input for each node's label.
function fillLabelLists() {
  for (const table of document.querySelectorAll("table[data-head-of]")) {
    const keys = table.dataset.columns.split(" ").filter((key) => key in columns);
    const titles = keys.map((key) => columns[key].title);
    table.append(tableRow("th", [data.rowTitle, ...titles, ...(data.file ? ["Your label"] : [])]));
    for (const node of views[table.dataset.headOf]?.nodes.slice(0, table.dataset.count) ?? []) {
      const inputs = data.file ? [labelInput(node)] : [];
      table.append(tableRow("td", [nodeLink(node), ...keys.map((key) => cell(key, node)), ...inputs]));
    }
  }
}
