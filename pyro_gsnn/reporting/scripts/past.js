// With times, a node's history for its card: what was predicted at each date, and what came of it.

function pastOf(example) {
  const { node, starts, totals, moments, moment, predicted, known, trained, counts } = data.past;
  const [start, stop] = starts.slice(node[example], node[example] + 2);
  const shown = Array.from({ length: stop - start }, (_, at) => start + at);
  const row = (at) => {
    const date = moments[moment[at]];
    const other = nodeWithId(`${exampleParts(ids[example])[0]}${AT}${date}`);
    const made = tableRow("td", [
      other === undefined || other === example ? date : nodeLink(other, date),
      element("span", { className: trained[at] ? "trained" : "" }, valueText(predicted.kind, predicted.values[at])),
      valueText(labelKind, known[at]),
      ...counts.map(({ values }) => commas(values[at])),
    ]);
    made.classList.toggle("current", other === example);
    return made;
  };
  const total = totals[node[example]];
  const remarks = [
    shown.length < total ? `The latest ${shown.length} of ${commas(total)} dates. ` : "",
    counts.length ? "The last columns count its rows in each table up to that date. " : "",
    shown.some((at) => known[at] !== null && !trained[at])
      ? "An upright prediction was made without its outcome, so it may differ from the final model's in the table. "
      : "",
    shown.some((at) => trained[at]) ? "A prediction in italics is no test: the model learnt from its outcome." : "",
  ];
  const heading = tableRow("th", ["Date", predicted.title, "Outcome", ...counts.map(({ title }) => title)]);
  const list = element("table", { className: "past" }, heading, ...shown.map(row));
  return [note(...remarks), element("div", { className: "scrolls" }, list)];
}
