// A node's neighbours, for its card. A fan, with a line of text for each, stays legible at any width.

const [BLUE, GREY] = ["#2f6fba", "#8a93a3"];

// A dot is filled for a given label, hollow for a predicted one, and square for another kind.
function lookOf(node) {
  if (kindOf(node) !== ownKind) return { caption: kindOf(node), colour: GREY, shape: "square" };
  const key = columns.given.values[node] === null ? "predicted" : "given";
  const label = labelKind === "class" ? data.tightNames[columns[key].values[node]] : cellText(key, node);
  return {
    caption: `${key === "given" ? "labelled" : "predicted"} ${label}`,
    colour: labelKind === "class" ? data.colours[columns[key].values[node]] : BLUE,
    shape: key === "given" ? "filled" : "hollow",
  };
}

function dot({ colour, shape }) {
  const made = element("span", { className: `dot ${shape}` });
  made.style.color = colour;
  return made;
}

// Lines from the middle of the left edge to each of `count` equal rows.
function fan(count) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", `0 0 1 ${count}`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", Array.from({ length: count }, (_, row) => `M0 ${count / 2}L1 ${row + 0.5}`).join(""));
  svg.append(path);
  return element("div", { className: "fan" }, svg);
}

function neighbourRow(node) {
  const [look, name] = [lookOf(node), shortened(ids[node], 30)];
  const title = hasCard(node) ? nodeLink(node, name) : element("bdi", {}, name);
  const text = element("div", {}, title, element("small", {}, shortened(look.caption, 36)));
  return element("li", {}, dot(look), text);
}

function neighboursOf(node) {
  const [degree, drawn] = [columns.degree.values[node], data.neighbours[node]];
  if (!degree) return [note("This node has no links.")];
  const part = drawn.length < degree ? `${drawn.length} of ${commas(degree)} are drawn, labelled ones first. ` : "";
  const rows = element("ul", {}, ...drawn.map(neighbourRow));
  return [
    note(`${part}A filled dot has a given label.`),
    element("div", { id: "neighbourhood" }, dot(lookOf(node)), fan(drawn.length), rows),
  ];
}
