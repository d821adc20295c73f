// Time is cut into slots of one tick. A slot's tick is played as soon as a key is pressed in it, or
// else at its end. So the game keeps its pace, and a key is answered at once.
const TICK_MS = 150, MOST_QUEUED = 2, REST_MS = 1000, CELL = 96;
const KEYS = {
  arrowup: "north", arrowdown: "south", arrowright: "east", arrowleft: "west", " ": "interact",
};
const part = (id) => document.getElementById(id);
const pen = part("kitchen").getContext("2d");
let frame = null, queued = [], isRunning = false, isPaused = true, wake = () => {};
let repeated = null, endedAt = -Infinity;

function disc(x, y, radius, colour, edge = "#3e4c59") {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colour, strokeStyle: edge, lineWidth: 0.02 });
  pen.fill();
  pen.stroke();
}

function box(x, y, width, height, colour) {
  pen.fillStyle = colour;
  pen.fillRect(x - width / 2, y - height / 2, width, height);
}

function drawThing(x, y, thing) {
  if (thing === "onion") disc(x, y, 0.13, "#f0c030");
  if (thing === "dish" || thing === "soup") disc(x, y, 0.2, "white");
  if (thing === "soup") disc(x, y, 0.13, "#d55e00", "#d55e00");
}

const HEAP = [[-0.14, 0.1], [0.14, 0.1], [0, -0.14]];

function drawCell(symbol, x, y) {
  box(x, y, 1, 1, symbol === " " ? "#f5f0e6" : "#a98f6f");
  if (symbol !== " ") box(x, y, 0.96, 0.96, "#c9b08f");
  for (const [dx, dy] of "OD".includes(symbol) ? HEAP : []) {
    drawThing(x + dx, y + dy, symbol === "O" ? "onion" : "dish");
  }
  if (symbol === "S") {
    box(x, y, 0.84, 0.5, "#3e4c59");
    Object.assign(pen, { fillStyle: "white", font: "0.24px system-ui", textAlign: "center" });
    pen.fillText("hatch", x, y + 0.08);
  }
}

function drawPot({ cell: [x, y], onions, cooked }) {
  disc(x, y, 0.38, cooked === 1 ? "#d55e00" : "#52606d", "#1f2933");
  for (const [dx, dy] of cooked < 1 ? HEAP.slice(0, onions) : []) drawThing(x + dx, y + dy, "onion");
  box(x - 0.4 * (1 - cooked), y + 0.42, 0.8 * cooked, 0.08, "#009e73");
}

function drawCook({ cell: [x, y], facing: [dx, dy], held }, number) {
  disc(x, y, 0.32, number === frame.cook ? "#0072b2" : "#cc79a7");
  for (const side of [-0.12, 0.12]) {
    disc(x + 0.12 * dx + side * dy, y + 0.12 * dy + side * dx, 0.06, "white");
  }
  drawThing(x + 0.36 * dx, y + 0.36 * dy, held);
}

function show(news) {
  frame = news;
  const canvas = part("kitchen"), columns = Math.max(...frame.rows.map((row) => row.length));
  Object.assign(canvas, { width: CELL * columns, height: CELL * frame.rows.length });
  pen.setTransform(CELL, 0, 0, CELL, CELL / 2, CELL / 2);
  frame.rows.forEach((row, y) => [...row].forEach((symbol, x) => drawCell(symbol, x, y)));
  for (const { cell, thing } of frame.counters) drawThing(...cell, thing);
  frame.pots.forEach(drawPot);
  frame.cooks.forEach(drawCook);
  const left = frame.ticks ? `, ${Math.ceil((frame.ticks - frame.tick) * TICK_MS / 1000)} s left` : "";
  part("tally").textContent = `Score ${frame.score}${left}`;
  canvas.dataset.frame = frame.number;
}

function pause(reason = "") {
  isPaused = true;
  [queued, repeated] = [[], null];
  const next = frame.over ? "You can close this page." : "Press an arrow key to play.";
  part("status").textContent = `${reason} ${next}`.trim();
}

async function send(move) {
  const response = await fetch(`frames/${frame.number}/${move}`, { method: "POST" });
  const games = frame.scores.length;
  show(await response.json());
  if (frame.scores.length > games) {
    endedAt = performance.now();
    pause(`That game scored ${frame.scores.at(-1)}, and is saved.`);
  } else if (response.status === 409) pause("Another tab has moved.");
  else if (frame.over) pause();
}

function sleepUntil(time, orKey) {
  return new Promise((resolve) => {
    setTimeout(resolve, time - performance.now());
    if (orKey) wake = resolve;
  });
}

async function play() {
  isRunning = true;
  try {
    for (let end = performance.now() + TICK_MS; !isPaused; ) {
      if (!queued.length) await sleepUntil(end, true);
      const move = queued.shift() ?? repeated ?? "stay";
      if (!isPaused) await send(move);
      if (performance.now() < end) await sleepUntil(end, false);
      end = Math.max(end + TICK_MS, performance.now() + TICK_MS / 2);
    }
  } catch {
    frame.over = true;
    pause("The game can't be reached. Finished games are saved.");
  }
  isRunning = false;
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), move = key === "q" ? "quit" : KEYS[key];
  if (!frame || frame.over || event.altKey || event.ctrlKey || event.metaKey) return;
  if (key === "p") pause("Paused.");
  if (!move) return;
  event.preventDefault();
  // A key that is held down fills the slots that no press takes, and starts no game.
  repeated = event.repeat && !isPaused && move !== "interact" ? move : null;
  // A press just after the last tick was meant for that game.
  if (event.repeat || (move !== "quit" && performance.now() < endedAt + REST_MS)) return;
  queued = move === "quit" ? [move] : [...queued, move].slice(0, MOST_QUEUED);
  isPaused = false;
  part("status").textContent = "";
  if (isRunning) wake();
  else play();
});
document.addEventListener("keyup", () => (repeated = null));
window.addEventListener("blur", () => frame && !isPaused && pause("Paused."));
fetch("frame").then(async (response) => {
  show(await response.json());
  pause();
});
