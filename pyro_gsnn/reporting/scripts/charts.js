// Draws figures with Plotly, in the page's style.

// Plotly reads some HTML tags in any text.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

async function drawChart(box, figure) {
  const Plotly = await plotLibrary;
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
    xaxis: axis(figure.layout.xaxis),
    yaxis: axis(figure.layout.yaxis),
  };
  await Plotly.newPlot(box, figure.data, layout, { displayModeBar: false, responsive: true });
}

// A chart is drawn once it has a width, which in a closed <details> it has not.
function drawCharts() {
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.contentRect.width)) {
      observer.unobserve(target);
      drawChart(target, JSON.parse(target.querySelector("script").textContent));
    }
  });
  document.querySelectorAll(".chart:has(script)").forEach((box) => observer.observe(box));
}
