// The explorer of a front. `root` is its element and `data` comes from measuring.py.
// Users' text only ever reaches the page as a text node, or through `label`.

const { objectives, points, stories, colours } = data;
const CONFIG = { responsive: true, displayModeBar: false };
const [BLUE, ORANGE] = colours;
const GREY = "#b8c0c9";

const label = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const written = (amount) => amount.toLocaleString("en", Math.abs(amount) >= 1000
  ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 });

function add(parent, tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return parent.appendChild(element);
}

function menu(parent, id, title, options, chosen, onchange) {
  const select = add(add(parent, "label", {}, `${title} `), "select", { id, onchange });
  options.forEach((text, index) => add(select, "option", { selected: index === chosen }, text));
  select.parentNode.hidden = options.length < 2;
  return select;
}

function layout(xTitle, yTitle, extra) {
  const found = { ...structuredClone(data.layout), ...extra };
  found.xaxis.title.text = label(xTitle);
  found.yaxis.title.text = label(yTitle);
  return found;
}

// The controls

const top = add(root, "div", { className: "explorer" });
const plot = add(add(top, "figure"), "div", { id: "front", className: "plot" });
const controls = add(top, "div", { className: "controls" });

function slider(id, title, range, shown, oninput) {
  const output = document.createElement("output");
  const row = add(controls, "label", {}, `${title} `, output);
  const input = add(row, "input", { id, type: "range", step: "any", ...range });
  input.refresh = () => { output.textContent = shown(input.valueAsNumber); };
  input.oninput = oninput;
  return input;
}

add(controls, "h3", {}, "Weights");
const weighted = objectives.length === 2 ? [1] : objectives.map((_, i) => i);
const weightSliders = weighted.map((i) => slider(
  `weight-${i}`,
  objectives.length === 2 ? `${objectives[0].name} against ${objectives[1].name}` : objectives[i].name,
  { min: 0, max: 1, value: 0.5 },
  (w) => (objectives.length === 2 ? `${(1 - w).toFixed(2)} : ${w.toFixed(2)}` : w.toFixed(2)),
  () => pick(weights()),
));

add(controls, "h3", {}, "Budget, on the means");
const budgetSliders = objectives.map((objective, i) => {
  const means = points.map((point) => point.mean[i]);
  const margin = 0.02 * (Math.max(...means) - Math.min(...means)) || 1;
  const [min, max] = [Math.min(...means) - margin, Math.max(...means) + margin];
  const input = slider(
    `budget-${i}`,
    `${objective.label} at ${objective.cost ? "most" : "least"}`,
    { min, max, value: objective.cost ? max : min },
    (amount) => (input.limits() ? written(amount) : "any"),
    () => pick(freeWeights()),
  );
  input.limits = () => Math.abs(input.valueAsNumber - (objective.cost ? max : min)) > margin / 2;
  return input;
});

add(controls, "h3", {}, "View");
const names = objectives.map((objective) => objective.name);
const axes = [["x", "Across"], ["y", "Up"]].map(([id, title], index) => {
  const select = menu(controls, `axis-${id}`, title, names, index, drawFront);
  select.parentNode.hidden = names.length === 2;
  return select;
});
const shade = menu(controls, "axis-colour", "Colour", names, 2, drawFront);
shade.parentNode.hidden = names.length < 4;
const bars = menu(controls, "bars", "Error bars",
  ["95% interval of the mean", "standard deviation of episodes"], 0, drawFront);

const parallel = names.length > 3
  && add(add(root, "div", { className: "wide" }), "div", { id: "parallel", className: "plot" });
const message = add(root, "p", { id: "message", className: "warning", hidden: true });
const figures = add(root, "div", { id: "chosen", className: "headline" });
const aim = add(root, "p", { id: "aim" });
const viewing = add(root, "p", { className: "viewing" });
const episode = menu(viewing, "episode", "Episode",
  stories[0].map((_, index) => `${index + 1}`), 0, drawStory);
const logarithmic = add(add(viewing, "label"), "input",
  { id: "log", type: "checkbox", checked: true, onchange: drawStory });
logarithmic.after(" Logarithmic scale");
const shading = add(viewing, "span", { id: "shading" });
const grid = add(root, "div", { id: "story", className: "grid" });

// Picking a point, by the rules of Front.best

let chosen = 0;

function weights() {
  const given = weightSliders.map((input) => input.valueAsNumber);
  return objectives.length === 2 ? [1 - given[0], given[0]] : given;
}

// A budget is for spending: its slider moves the weight to the objectives that it leaves free.
function freeWeights() {
  const free = budgetSliders.map((input) => Number(!input.limits()));
  if (free.includes(0) && free.includes(1)) {
    weightSliders.forEach((input, place) => { input.value = free[weighted[place]]; });
  }
  return weights();
}

function pick(shares) {
  const gain = (i, amount) => (objectives[i].cost ? -amount : amount) / objectives[i].scale;
  const total = (term) => objectives.reduce((sum, _, i) => sum + term(i), 0);
  const ranked = points.map(({ mean, dominated }, index) => ({
    index,
    dominated,
    excess: total((i) => Math.max(0, gain(i, budgetSliders[i].valueAsNumber - mean[i])) ** 2),
    worth: total((i) => shares[i] * gain(i, mean[i])),
  })).sort((a, b) => a.excess - b.excess || b.worth - a.worth || a.dominated - b.dominated);
  choose(ranked[0].index, ranked[0].excess > 0 && "No point meets this budget. This is the nearest.");
}

function choose(index, warning) {
  const { mean, std, weights: own, limits, kept } = points[chosen = index];
  Object.assign(message, { hidden: !warning, textContent: warning || "" });
  [...weightSliders, ...budgetSliders].forEach((input) => input.refresh());
  figures.replaceChildren();
  const cards = objectives.map((o, i) => [o.label, `${written(mean[i])} ± ${written(std[i])}`]);
  for (const [title, text] of [["Point", `${index}`], ...cards]) {
    const card = add(figures, "div");
    add(card, "span", {}, title);
    add(card, "b", {}, text);
  }
  const sentences = ["± is the standard deviation of episodes."];
  if (own) sentences.push(`Its policy has the weights ${own.map((w) => w.toFixed(2)).join(" : ")}.`);
  limits?.forEach((limit, i) => limit === null || sentences.push(
    `It has a limit of ${written(limit)} on ${names[i]}, and kept that in ${(100 * kept).toFixed(1)}% of episodes.`));
  sentences.push(`To save it: tacit front RUN --point ${index} --out FILE`);
  aim.textContent = sentences.join(" ");
  drawFront();
  drawStory();
}

// The charts

function drawFront() {
  const [x, y] = axes.map((select) => select.selectedIndex);
  const factor = bars.selectedIndex ? 1 : 1.96 / Math.sqrt(data.episodes);
  function trace(wanted, color, size) {
    const indices = points.map((_, index) => index).filter(wanted);
    const column = (part, i) => indices.map((index) => points[index][part][i]);
    const error = (i) => (
      { array: column("std", i).map((std) => factor * std), color: `${color}80`, thickness: 1, width: 0 });
    return {
      x: column("mean", x), y: column("mean", y), error_x: error(x), error_y: error(y),
      customdata: indices, mode: "markers", marker: { color, size },
      text: indices.map((index) => points[index].mean.map(written).join("; ")),
      hovertemplate: "Point %{customdata}: %{text}<extra></extra>",
    };
  }
  const undominated = trace((index) => !points[index].dominated, BLUE, 7);
  if (names.length > 2) {
    // With three objectives, it is whichever the axes leave out.
    const z = names.length > 3 ? shade.selectedIndex : [2, 1, 0].find((i) => i !== x && i !== y);
    Object.assign(undominated.marker, {
      color: undominated.customdata.map((index) => points[index].mean[z]),
      colorscale: "Viridis", reversescale: objectives[z].cost, size: 9,
      colorbar: { title: { text: label(objectives[z].label), side: "right" }, thickness: 12 },
    });
  }
  const edges = [["x", "y", x], ["y", "x", y]].filter(([, , i]) => budgetSliders[i].limits());
  const shapes = edges.map(([along, other, i]) => ({
    type: "line", line: { color: ORANGE, dash: "dash", width: 1 }, [`${other}ref`]: "paper",
    [`${along}0`]: budgetSliders[i].valueAsNumber, [`${along}1`]: budgetSliders[i].valueAsNumber,
    [`${other}0`]: 0, [`${other}1`]: 1,
  }));
  Plotly.react(plot, [
    trace((index) => points[index].dominated, GREY, 6),
    undominated,
    trace((index) => index === chosen, ORANGE, 13),
  ], layout(objectives[x].label, objectives[y].label, { shapes, hovermode: "closest" }), CONFIG);
  if (parallel) drawParallel();
}

// Parallel coordinates: a line for each undominated point, with each objective's best at the top.
function drawParallel() {
  const shown = points.map((_, index) => index).filter((i) => !points[i].dominated || i === chosen);
  const ends = objectives.map(({ cost }, i) => {
    const means = shown.map((index) => points[index].mean[i]);
    const [least, most] = [Math.min(...means), Math.max(...means)];
    return cost ? [most, least] : [least, most];
  });
  const places = names.map((_, i) => i);
  const traces = [...shown.filter((index) => index !== chosen), chosen].map((index) => ({
    x: places,
    y: ends.map(([worst, best], i) => (best === worst ? 0.5 : (points[index].mean[i] - worst) / (best - worst))),
    customdata: places.map(() => index), text: points[index].mean.map(written),
    mode: "lines+markers", hovertemplate: "Point %{customdata}: %{text}<extra></extra>",
    line: index === chosen ? { color: ORANGE, width: 3 } : { color: `${BLUE}50`, width: 1 },
    marker: { size: 4 },
  }));
  const annotations = ends.flatMap((amounts, x) => amounts.map((amount, y) => (
    { x, y, text: written(amount), showarrow: false, yshift: y ? 12 : -12 })));
  const looks = layout("", "", { annotations, hovermode: "closest" });
  Object.assign(looks.xaxis, { tickvals: places, ticktext: objectives.map((o) => label(o.label)) });
  Object.assign(looks.yaxis, { visible: false, range: [-0.1, 1.1] });
  Plotly.react(parallel, traces, looks, CONFIG);
}

// Many counts in one chart, such as compartments, differ by orders of magnitude.
function suitsLogarithms(lines) {
  return lines.length > 2 && lines.every(([, values]) => values.every((value) => value >= 0));
}

function drawStory() {
  const { steps, charts, flags } = stories[chosen][episode.selectedIndex];
  const shapes = flags.flatMap(([, marked], index) => marked.map((step) => ({
    type: "rect", x0: step - 1, x1: step, yref: "paper", y0: 0, y1: 1, layer: "below",
    line: { width: 0 }, fillcolor: `${colours.at(-1 - index % colours.length)}30`,
  })));
  shading.textContent = flags.map(([name, marked]) =>
    `Shaded: ${name}, in ${marked.length} of ${steps.at(-1)} ${data.step}s.`).join(" ");
  logarithmic.parentNode.hidden = !charts.some(([, lines]) => suitsLogarithms(lines));
  charts.forEach(([title, lines], place) => {
    if (place === grid.children.length) {
      const figure = add(grid, "figure");
      add(figure, "h3", {}, title);
      add(figure, "div", { className: "plot" });
    }
    const traces = lines.map(([name, values], index) => ({
      x: steps, y: values, name: label(name), mode: steps.length < 25 ? "lines+markers" : "lines",
      line: { color: colours[index % colours.length], width: 2 },
    }));
    const looks = layout(data.step, "", { shapes, showlegend: lines.length > 1, hovermode: "x" });
    const type = logarithmic.checked && suitsLogarithms(lines) ? "log" : "linear";
    Object.assign(looks.yaxis, { type, rangemode: "tozero", exponentformat: type === "log" ? "power" : "B" });
    Plotly.react(grid.children[place].lastChild, traces, looks, CONFIG);
  });
}

pick(weights());
for (const chart of parallel ? [plot, parallel] : [plot]) {
  chart.on("plotly_click", ({ points: [clicked] }) => choose(clicked.customdata));
}
