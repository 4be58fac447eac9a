// Shows the forecast that the address names. Text enters the page only as text nodes.
const byId = (id) => document.getElementById(id);
const s = JSON.parse(byId("summary").textContent);
const charts = JSON.parse(byId("charts").textContent);
const views = (window.views = {});
const Noun = s.noun[0].toUpperCase() + s.noun.slice(1);
const START = s.has_average ? "Historical average" : "Starting point";
const OWN = "Set by the model, apart from any row";

const sum = (values) => values.reduce((a, b) => a + b, 0);
const format = (value, digits, options) =>
  value === null
    ? "n/a"
    : value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative", ...options });
const amount = (value) => format(value, s.decimals);
const pull = (value) => format(value, s.decimals, { signDisplay: "exceptZero" });
const shows = (value) => /[1-9]/.test(pull(value));
const percent = (value) => format(value, value && Math.abs(value) < 0.001 ? 3 : 1, { style: "percent" });

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

// Fills a table, or hides its section if there is nothing to show. A lone text is a remark.
function fill(id, head, rows) {
  const table = byId(id);
  if (!table) return;
  const remark = (text) => element("tr", Object.assign(element("td", text), { colSpan: head.length, className: "remark" }));
  const line = (cells, tag) => element("tr", ...cells.map((cell, k) => element(k ? tag : "th", cell)));
  rows = rows.filter(Boolean);
  if (table.matches(".sum") && rows.length) rows.splice(-1, 0, ...rounding(rows.filter(Array.isArray)));
  const body = rows.map((row) => (Array.isArray(row) ? line(row, "td") : remark(row)));
  table.replaceChildren(element("thead", line(head, "th")), element("tbody", ...body));
  if (table.closest("section")) table.closest("section").hidden = !rows.length;
}

// The row, if any, that makes the last column add up as it is printed.
function rounding(rows) {
  const printed = rows.map((row) => +row.at(-1).replaceAll(",", ""));
  const gap = printed.pop() - sum(printed);
  return shows(gap) ? [["Rounding", ...rows[0].slice(2).fill(""), pull(gap)]] : [];
}

// The rows that lead from the average, through some pulls, to the forecast.
function bridge(f, pulls, gap = []) {
  return [
    [START, ...gap, amount(f.average)],
    shows(f.own) && [OWN, ...gap, pull(f.own)],
    ...pulls,
    shows(f.error) && ["Not explained", ...gap, pull(f.error)],
    [Noun, ...gap, amount(f.total)],
  ];
}
const pulled = (f) => f.total - f.average - f.own - f.error;
const countedTwice = (f) => pulled(f) - sum(f.pulls);

function showHeading(f) {
  byId("sentence").textContent = f.sentence;
  const window = f.window ? `, from ${f.window[0]} to ${f.window[1]}` : "";
  byId("context").textContent = [
    f.actual[0] !== null && `The actual outcome was ${f.actual[0]}.`,
    `The model learned from ${format(f.n_rows, 0)} rows${window}.`,
    s.query_axis && s.query_axis !== "order" && s.query_axis === s.history_axis && f.window[3] >= f.x && "Some of those rows are from this date or later.",
    s.scale_note,
    s.in_other_units && `There, ${f.text} is ${amount(f.total)}.`,
  ].filter(Boolean).join(" ");
  byId("warnings").replaceChildren(
    ...f.warnings.map(([name, text]) => Object.assign(element("p", element("strong", `${name}. `), text), { className: "warning" })),
  );
}

function showRows(f) {
  const totals = [];
  let rest = pulled(f);
  for (const side of ["similar", "opposite"]) {
    const rows = f[side].flatMap(([row, weight, own, , alike]) => {
      const shared = alike.map(([k, here, there]) => `${s.features[k]} ${there} (here ${here})`).join("; ");
      const [label, outcome] = s.rows[row];
      return [[label, percent(weight), outcome, pull(own)], shared && `Alike through ${shared}`];
    });
    const [weight, total] = [1, 2].map((k) => sum(f[side].map((row) => row[k])));
    fill(side, ["Row", "Weight", "Outcome", "Pull"], rows.length ? [...rows, ["Together", percent(weight), "", pull(total)]] : []);
    if (rows.length) totals.push([f[side].length > 1 ? `The ${f[side].length} leading ${side} rows` : `The leading ${side} row`, pull(total)]);
    rest -= total;
  }
  fill("breakdown", ["How it adds up", ""], bridge(f, [...totals, ["All other rows", pull(rest)]]));
}

function showEpisodes(f) {
  const goesOn = (k) => s.bands.some(([episode, , end]) => episode === k && end > f.window[3]);
  const rows = s.episodes.map((name, k) => f.shares[k] && [name + (goesOn(k) ? `, as far as ${f.window[1]}` : ""), percent(f.shares[k]), percent(f.weights[k]), pull(f.pulls[k])]);
  if (s.overlap) rows.push(["Less what overlapping episodes share", "", "", pull(countedTwice(f))]);
  fill("episodes", ["Episode", "Share of rows", "Weight", "Pull"], bridge(f, rows, ["", ""]));
}

function showFeatures(f) {
  if (!f.cells) return fill("features", [], []);
  const hasOwn = s.episodes.length && f.cells.some((cells) => shows(cells.at(-1)));
  const columns = hasOwn ? [...s.episodes, "No episode"] : s.episodes;
  const gap = columns.map(() => "");
  const rows = f.cells.map((cells, k) => [
    k < f.features.length ? s.features[f.features[k]] : "All other features",
    ...columns.map((_, column) => pull(cells[column])),
    pull(sum(cells)),
  ]);
  fill("features", ["Feature", ...columns, "Total"], [
    ["The model's baseline", ...gap, amount(f.total - f.error - sum(f.cells.flat()))],
    ...rows,
    shows(f.error) && ["Not explained", ...gap, pull(f.error)],
    [Noun, ...gap, amount(f.total)],
  ]);
}

function showChanges(f) {
  const before = s.forecasts[f.previous];
  if (!before || before.total === null) return fill("changes", [], []);
  const row = (name, of, write = pull) => [name, write(of(before)), write(of(f)), pull(of(f) - of(before))];
  const news = f.news?.map(([k, change]) => `${s.features[k]} (${pull(change)})`).join(", ");
  byId("news").textContent = `It went from ${before.text} to ${f.text}.` + (news ? ` The features that moved it most: ${news}.` : "");
  fill("changes", ["", before.label, f.label, "Change"], [
    row(START, (each) => each.average, amount),
    [f.own, before.own].some(shows) && row(OWN, (each) => each.own),
    ...s.episodes.map((name, k) => (f.shares[k] || before.shares[k]) && row(name, (each) => each.pulls[k])),
    !s.episodes.length && row("All rows", pulled),
    s.overlap && row("Less what overlapping episodes share", countedTwice),
    [f.error, before.error].some(shows) && row("Not explained", (each) => each.error),
    row(Noun, (each) => each.total, amount),
  ]);
}

function showDiagnostics(f) {
  const [concentration, effective, short, leverage, turnover] = f.diagnostics;
  fill("diagnostics", [], [
    ["Concentration", percent(concentration), `The share of all absolute weight on the heaviest ${+(100 * s.top_q).toPrecision(3)}% of rows.`],
    ["Effective rows", format(effective, 1), "The number of equally weighted rows that would be as spread out."],
    ["Short position", percent(short), "The sum of negative weights. Far from zero, the model is extrapolating."],
    ["Leverage", percent(leverage), "The sum of all weights: 100% for an average of past outcomes."],
    turnover !== null && ["Turnover", format(turnover, 2), `How much weight moved since the previous ${s.noun}.`],
  ]);
}

function pathData(f) {
  const [first, pulls] = f.path, [, lastLabel, from, to] = f.window, start = f.average + f.own;
  const points = pulls.map((value, k) => ({
    k,
    x: Math.min(s.times[0][first + k], to),
    since: k ? s.times[0][first + k - 1] : from,
    y: start + value,
    "up to": k + 1 < pulls.length ? s.times[1][first + k] : lastLabel,
    level: amount(start + value),
    step: pull(value - (pulls[k - 1] ?? 0)),
  }));
  const bands = s.bands.filter(([, x, end]) => s.shaded && x < to && end >= from);
  const marks = (side) => f[side].slice(0, 5).map(([row, , , level]) => ({ side, x: s.rows[row][2], y: start + level }));
  return {
    path: [{ k: -1, x: from, since: from, y: start, "up to": "the start", level: amount(start), step: "" }, ...points],
    start: [{ y: start }],
    bands: bands.map(([k, x, end]) => ({ name: s.episodes[k], x: Math.max(x, from), end: Math.min(end, to) })),
    tops: ["similar", "opposite"].flatMap(marks),
  };
}

function showPath(f) {
  if (!views.path) return;
  for (const [name, values] of Object.entries(pathData(f))) views.path.data(name, values);
  views.path.resize().run();
}

const opening = s.forecasts[s.query_axis ? "findLast" : "find"]((f) => f.total !== null) ?? s.forecasts[0];

function chosen() {
  const label = new URLSearchParams(`label=${location.hash.slice(1).replaceAll("+", "%2B")}`).get("label");
  return s.forecasts.find((f) => f.label === label) ?? opening;
}

function list() {
  const words = byId("search").value.toLowerCase().split(/\s+/), current = chosen();
  const found = s.forecasts.filter((f) => words.every((word) => f.label.toLowerCase().includes(word)));
  const listed = found.includes(current) ? found : [current, ...found];
  byId("forecast").replaceChildren(...listed.map((f) => new Option(f.label, f.label, false, f === current)));
  byId("found").textContent = byId("search").value && `${found.length} found`;
  return found;
}

function show() {
  list();
  byId("explanation").hidden = chosen().total === null;
  for (const part of [showHeading, showRows, showEpisodes, showFeatures, showChanges, showDiagnostics, showPath]) part(chosen());
}

function go(label, scroll) {
  location.hash = encodeURIComponent(label);
  show();
  if (scroll) byId("sentence").scrollIntoView();
}

document.querySelector("main").hidden = byId("hint").hidden = false;
byId("search").hidden = s.forecasts.length < 12;
show();
addEventListener("hashchange", show);
byId("forecast").addEventListener("change", (event) => go(event.target.value));
byId("search").addEventListener("input", list);
byId("search").addEventListener("keydown", (event) => event.key === "Enter" && list().length && go(list()[0].label));
byId("all").addEventListener("click", (event) => event.target.closest("a") && byId("sentence").scrollIntoView());
if (charts.path) charts.path.datasets = pathData(chosen());
for (const [name, spec] of Object.entries(charts)) {
  views[name] = (await vegaEmbed(byId(`${name}-chart`), spec, { renderer: "svg", actions: false, logLevel: 1 })).view;
}
views.overview.addEventListener("click", (_, item) => item?.datum?.label && go(item.datum.label, true));
showPath(chosen());
if (location.hash) byId("sentence").scrollIntoView();
document.body.dataset.ready = "";
