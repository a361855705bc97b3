// Labels that the reader gives, and the file that holds them.

const newLabels = new Map(); // by node: a class's position, a list of them, or a number
const labelKind = columns.predicted.kind;

const NEW_CLASS = "new";

// Stands in for a list of classes until the name is typed.
function newClassInput(node) {
  const input = element("input", { placeholder: "the class's name", ariaLabel: `New class of ${ids[node]}` });
  input.dataset.node = node;
  input.onblur = () => {
    const name = input.value.trim();
    if (name && !data.classes.includes(name)) [data.classes, data.names].forEach((names) => names.push(name));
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

function labelText(label, classes) {
  if (labelKind === "number") return String(label);
  if (labelKind === "class") return classes[label];
  return label.map((position) => classes[position]).join("|") || data.file.noClass;
}

// As in predictions.csv, an apostrophe keeps a spreadsheet from running text as a formula.
function csvCell(text) {
  if (new RegExp(data.file.formula).test(text) && !new RegExp(data.file.number).test(text)) text = `'${text}`;
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

// An example's id is its node's and its time, as in "c17 @ 2024-03-01".
function idCells(id) {
  if (!data.file.timed) return [id];
  const at = id.lastIndexOf(" @ ");
  return data.file.header[1] === "time" ? [id.slice(0, at), id.slice(at + 3)] : [id.slice(0, at)];
}

// A new label is no random sample. A corrected training label stays as it was drawn.
function labelFile() {
  const { header, given, classes, chosenBy, withRoles, timed } = data.file;
  const earlier = (given ?? []).flatMap(({ role, ids, labels, chosen }) => {
    const marked = new Set(chosen);
    return ids.map((id, at) => ({ id, label: labelText(labels[at], classes), role, chosen: marked.has(at) }));
  });
  const drawn = new Set(earlier.filter((row) => row.role === "train" && !row.chosen).map((row) => row.id));
  const added = [...newLabels].map(([node, label]) => ({
    id: ids[node],
    label: labelText(label, data.classes),
    role: "train",
    chosen: !drawn.has(ids[node]),
  }));
  const relabelled = new Set(added.map((row) => row.id));
  const kept = byId("with-given")?.checked ? earlier.filter((row) => !relabelled.has(row.id)) : [];
  const rows = [...added, ...kept].map(({ id, label, role, chosen }) => [
    ...idCells(id),
    label,
    ...(withRoles ? [role] : []),
    ...(timed ? [] : [chosen ? chosenBy : ""]),
  ]);
  return [header, ...rows].map((row) => `${row.map(csvCell).join(",")}\n`).join("");
}

function showLabelFile() {
  byId("label-count").textContent = `${newLabels.size} new`;
  byId("label-status").textContent = "";
  if (byId("label-text-box").open) byId("label-text").value = labelFile();
}

function offerLabelText() {
  byId("label-text-box").open = true;
  showLabelFile();
  byId("label-text").select();
}

function setUpLabels() {
  byId("label-text-box").ontoggle = () => (byId("label-text").value = labelFile());
  byId("with-given")?.addEventListener("change", showLabelFile);
  byId("copy").onclick = () => {
    offerLabelText();
    // A sandboxed frame may not use navigator.clipboard.
    const copied = document.execCommand("copy");
    byId("label-status").textContent = copied
      ? "Copied. Paste it into labels.csv."
      : "Copy the selected text.";
  };
  byId("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([labelFile()], { type: "text/csv" }));
    element("a", { href, download: "labels.csv" }).click();
    if (window.parent === window) return;
    offerLabelText();
    byId("label-status").textContent = "Viewers such as MLflow's block downloads. If no file came, use Copy.";
  };
  addEventListener(
    "beforeunload",
    (event) => newLabels.size && window.parent === window && event.preventDefault(),
  );
  showLabelFile();
}

// The short lists beside the text: the head of a view, with an input for each node's label.
function fillLabelLists() {
  for (const table of document.querySelectorAll("table[data-head-of]")) {
    const keys = table.dataset.columns.split(" ").filter((key) => key in columns);
    const row = (tag, cells) => element("tr", {}, ...cells.map((content) => element(tag, {}, content)));
    table.append(row("th", [data.rowTitle, ...(data.file ? ["Your label"] : []), ...keys.map((key) => columns[key].title)]));
    for (const node of views[table.dataset.headOf]?.nodes.slice(0, table.dataset.count) ?? []) {
      const inputs = data.file ? [labelInput(node)] : [];
      table.append(row("td", [nodeLink(node), ...inputs, ...keys.map((key) => cell(key, node))]));
    }
  }
}
