// Jumps within the page. Each is a step of the browser's history, so Back undoes it.

function currentPlace() {
  const view = byId("view").value;
  return {
    key: data.key,
    view: view === "linked" ? views.linked : view,
    filters: filterInputs().map((input) => input.value),
    order: table.order().map((each) => [...each]),
    page: table.page(),
    node: chosenNode,
  };
}

function restorePlace(place) {
  if (place?.key !== data.key) return;
  chooseView(place.view);
  filterInputs().forEach((input, at) => (input.value = place.filters[at]));
  showView();
  table.order(place.order).draw().page(place.page).draw("page");
  showNode(place.node);
}

async function step(move) {
  await tableReady;
  history.replaceState(currentPlace(), "");
  history.pushState(null, "");
  move();
  history.replaceState(currentPlace(), "");
}

const goToNode = (node) =>
  step(() => {
    showNode(node);
    byId("card").scrollIntoView({ block: "nearest" });
  });

const goToView = (chosen) =>
  step(() => {
    filterInputs().forEach((input) => (input.value = ""));
    chooseView(chosen);
    showView();
    byId("nodes").scrollIntoView();
  });

function setUpNavigation() {
  addEventListener("popstate", ({ state }) => tableReady.then(() => restorePlace(state)));
  document.addEventListener("click", (event) => {
    const target = event.target.closest("a[href^='#'], [data-view], [data-truth]");
    if (!target) return;
    // A sandboxed frame may not follow even a link within itself.
    event.preventDefault();
    if ("view" in target.dataset) goToView(target.dataset.view);
    else if (target.dataset.truth) goToView(confusionView(target));
    else step(() => byId(target.hash.slice(1)).scrollIntoView());
  });
}
