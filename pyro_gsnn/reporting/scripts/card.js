// One node's card: its values, its reasons and a picture of its neighbours.

const firstOfOtherKinds = ids.length - data.otherKinds.length;
const [BLUE, GREY] = ["#2f6fba", "#8a93a3"];

function describeNeighbour(node) {
  if (node >= firstOfOtherKinds)
    return { note: data.otherKinds[node - firstOfOtherKinds], colour: GREY, symbol: "square" };
  const key = columns.given.values[node] === null ? "predicted" : "given";
  const label = labelKind === "class" ? data.tightNames[columns[key].values[node]] : cellText(key, node);
  return {
    note: `${key === "given" ? "labelled" : "predicted"} ${label}`,
    colour: labelKind === "class" ? data.colours[columns[key].values[node]] : BLUE,
    symbol: key === "given" ? "circle" : "circle-open",
  };
}

// A fan, with a line of text for each neighbour, stays legible at any width and with any names.
function neighbourhoodFigure(node) {
  const shown = [node, ...data.neighbours[node]];
  const looks = shown.map(describeNeighbour);
  const x = shown.map((_, at) => (at ? 0.2 : 0));
  const y = shown.map((_, at) => (at ? at : shown.length / 2));
  const lines = (values) => values.slice(1).flatMap((value) => [values[0], value, null]);
  const caption = (other, at) =>
    `<b>${plain(shortened(ids[other], 30))}</b><br>${plain(shortened(looks[at].note, 36))}`;
  const nodes = {
    x,
    y,
    mode: "markers",
    hoverinfo: "text",
    hovertext: shown.map((other, at) => plain(`${shortened(ids[other], 100)}: ${looks[at].note}`)),
    marker: {
      size: shown.map((_, at) => (at ? 13 : 22)),
      color: looks.map((look) => look.colour),
      symbol: looks.map((look) => look.symbol),
      opacity: 1,
      line: { width: 2.5 },
    },
  };
  const annotation = (other, at) => ({
    ...{ x: x[at], y: y[at], text: caption(other, at), xanchor: "left", align: "left", xshift: 10 },
    ...{ showarrow: false, captureevents: other < data.listed, font: { size: 11 } },
  });
  return {
    data: [
      { x: lines(x), y: lines(y), mode: "lines", line: { color: "#c3c9d4", width: 1 }, hoverinfo: "skip" },
      nodes,
    ],
    layout: {
      height: 34 * (shown.length - 1) + 8,
      margin: { l: 0, r: 0, t: 4, b: 4 },
      xaxis: { visible: false, range: [-0.06, 1] },
      yaxis: { visible: false, range: [shown.length - 0.5, 0.5] },
      annotations: shown.map(annotation).slice(1),
    },
  };
}

async function drawNeighbourhood(box, node) {
  await drawChart(box, neighbourhoodFigure(node));
  const visit = (other) => other < data.listed && showNode(other);
  box.on("plotly_click", ({ points }) => visit(data.neighbours[node][points[0].pointIndex - 1]));
  box.on("plotly_clickannotation", ({ index }) => visit(data.neighbours[node][index]));
}

function neighbourhoodNote(node) {
  const degree = columns.degree.values[node];
  const drawn = data.neighbours[node].length;
  if (!degree) return "This node has no links.";
  const part = drawn < degree ? `${drawn} of ${commas(degree)} are drawn, labelled ones first. ` : "";
  return `${part}A filled dot has a given label. Click a neighbour to go there.`;
}

function showNode(node) {
  const keys = Object.keys(columns).filter(
    (key) => columns[key].place !== "nowhere" && columns[key].values[node] !== null,
  );
  const row = (title, content) => element("tr", {}, element("th", {}, title), element("td", {}, content));
  const rows = (some) => some.map((key) => row(columns[key].title, cell(key, node)));
  const picture = element("div", { id: "neighbourhood" });
  const inputs = data.file ? [row("Your label", labelInput(node))] : [];
  const neighbours = () => [
    element("h3", {}, "Neighbours"),
    element("p", { className: "note" }, neighbourhoodNote(node)),
    picture,
  ];
  if (byId("neighbourhood")) window.Plotly?.purge(byId("neighbourhood"));
  byId("card").replaceChildren(
    element("h3", {}, element("bdi", {}, ids[node])),
    element("table", {}, ...rows(keys.slice(0, 2)), ...inputs),
    element("h3", {}, "Reasons"),
    ...reasonsOf(node),
    ...(columns.degree ? neighbours() : []),
    element("table", {}, ...rows(keys.slice(2))),
  );
  byId("card").scrollTop = 0;
  if (data.neighbours[node].length) drawNeighbourhood(picture, node);
}

function goToNode(node) {
  showNode(node);
  byId("card").scrollIntoView({ block: "nearest" });
}
