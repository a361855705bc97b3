// Starts the page.

if (data.file) {
  restoreLabels();
  setUpLabelFile();
}
if (byId("expectation")) setUpExpectation();
fillLabelLists();
const tableReady = setUpTable();
setUpNavigation();
drawCharts();
