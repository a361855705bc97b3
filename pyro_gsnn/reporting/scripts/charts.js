// Draws figures with Plotly, in the page's style.

// Plotly reads some HTML tags in any text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const NARROW = 440; // pixels; below this, a figure's `narrow` layout applies

function drawChart(Plotly, box, figure) {
  const axis = (own) => ({
    automargin: true,
    zeroline: false,
    fixedrange: true,
    gridcolor: "#e7e9ee",
    ...own,
  });
  const layout = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3b4452" },
    margin: { l: 50, r: 12, t: 8, b: 40 },
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
    ...figure.layout,
    ...(box.clientWidth < NARROW && figure.narrow),
    xaxis: axis(figure.layout.xaxis),
    yaxis: axis(figure.layout.yaxis),
  };
  return Plotly.newPlot(box, figure.data, layout, { displayModeBar: false, responsive: true });
}

// A dot that stands for a node has its row in the graph as `customdata`.
function openClickedNode({ points: [{ customdata: row }] }) {
  const node = data.rows ? data.rows.indexOf(row) : row;
  if (node >= 0) goToNode(node);
}

// A chart is drawn once it has a width, which in a closed <details> it has not.
function drawCharts() {
  let library;
  const observer = new ResizeObserver((entries) => {
    for (const { target: box } of entries.filter((entry) => entry.contentRect.width)) {
      observer.unobserve(box);
      library ??= loadPlotly();
      library
        .then((Plotly) => drawChart(Plotly, box, JSON.parse(box.querySelector("script").textContent)))
        .then(() => box.on("plotly_click", openClickedNode));
    }
  });
  document.querySelectorAll(".chart:has(script)").forEach((box) => observer.observe(box));
}
