// Starts the page.

document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#'], [data-view], [data-truth]");
  if (!target) return;
  // A sandboxed frame may not follow even a link within itself.
  event.preventDefault();
  if (target.dataset.view) goToView(target.dataset.view);
  else if (target.dataset.truth) goToView(confusionView(target));
  else byId(target.hash.slice(1)).scrollIntoView();
});

if (data.file) setUpLabels();
fillLabelLists();
drawCharts();
const tableReady = setUpTable();
