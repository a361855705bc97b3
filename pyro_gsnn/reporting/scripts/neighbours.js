// A picture of a node's neighbours, for its card.

const [BLUE, GREY] = ["#2f6fba", "#8a93a3"];

function describeNeighbour(node) {
  if (kindOf(node) !== ownKind) return { note: kindOf(node), colour: GREY, symbol: "square" };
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
    ...{ showarrow: false, captureevents: hasCard(other), font: { size: 11 } },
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
  if (!(await drawChart(box, neighbourhoodFigure(node)))) return;
  const visit = (other) => hasCard(other) && goToNode(other);
  box.on("plotly_click", ({ points }) => visit(data.neighbours[node][points[0].pointIndex - 1]));
  box.on("plotly_clickannotation", ({ index }) => visit(data.neighbours[node][index]));
}

function neighboursOf(node) {
  const degree = columns.degree.values[node];
  const drawn = data.neighbours[node].length;
  if (!degree) return [note("This node has no links.")];
  const picture = element("div", { id: "neighbourhood" });
  drawNeighbourhood(picture, node);
  const part = drawn < degree ? `${drawn} of ${commas(degree)} are drawn, labelled ones first. ` : "";
  return [note(`${part}A filled dot has a given label. Click a neighbour to go there.`), picture];
}
