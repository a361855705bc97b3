// The file that holds the reader's labels.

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

function idCells(id) {
  if (!data.file.timed) return [id];
  return exampleParts(id).slice(0, data.file.header[1] === "time" ? 2 : 1);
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

function setUpLabelFile() {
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
