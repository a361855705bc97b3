// How many cases to expect in a list of the length that the reader types.

function expectedAmong({ places, cases }, length) {
  const next = places.findIndex((place) => place >= length);
  if (places[next] === length) return cases[next];
  const along = (length - places[next - 1]) / (places[next] - places[next - 1]);
  return cases[next - 1] + along * (cases[next] - cases[next - 1]);
}

function setUpExpectation() {
  const [input, curve] = [byId("list-length"), JSON.parse(byId("expectation").textContent)];
  input.oninput = () => {
    const length = Math.min(Math.floor(input.value), input.max);
    if (length < 1) return (byId("expected").value = "");
    const cases = expectedAmong(curve, length);
    const all = input.value > length && length === +input.max ? `, as there are only ${commas(length)}` : "";
    const rounded = commas(+cases.toFixed(cases < 10 ? 1 : 0));
    byId("expected").value = `about ${rounded} to be real (${percent(cases / length)})${all}.`;
  };
  input.oninput();
}
