"use strict";
// Text from a run reaches the page only through textContent and Option, and so stays text.
const { texts, tiles, episodes, results } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const MOVES = ["north", "south", "west", "east", "no-op"];
const ALL = "";

const shown = (value) => String(Number(value.toFixed(2)));
const gap = (episode) => (episode.scored ? Math.abs(episode.return - episode.performance) : -1);
const isChosen = (id, value) => [ALL, value].includes(byId(id).value);
const tilesOf = (episode) => new Map(episode.tiles.map((place) => [tiles[place].character, tiles[place]]));
const current = () => episodes[byId("episodes").value];

function offer(id, values) {
  byId(id).replaceChildren(new Option("all", ALL), ...[...new Set(values)].map((value) => new Option(value, value)));
}

function describe(episode) {
  const { label, world } = results[episode.result];
  const scores = episode.scored ? `performance ${shown(episode.performance)}, gap ${shown(gap(episode))}` : "not scored";
  const parts = [world, label, `episode ${episode.index}`, `return ${shown(episode.return)}, ${scores}`];
  return [...parts, ...episode.labels].join(" · ");
}

function listEpisodes() {
  const asPlayed = (a, b) => a.result - b.result || a.index - b.index;
  const order = byId("order").value === "gap" ? (a, b) => gap(b) - gap(a) || asPlayed(a, b) : asPlayed;
  const listed = [...episodes.entries()]
    .filter(([, { result }]) => isChosen("world", results[result].world) && isChosen("run", results[result].label))
    .sort(([, a], [, b]) => order(a, b));
  byId("episodes").replaceChildren(...listed.map(([place, episode]) => new Option(describe(episode), place)));
  byId("episodes").selectedIndex = 0;
  openEpisode();
}

function picture(tile) {
  if (!tile) return document.createElement("span");
  return Object.assign(new Image(), { src: tile.url, alt: tile.name, title: tile.name });
}

function openEpisode() {
  const episode = current();
  document.querySelector(".turn").style.display = episode ? "" : "none";
  byId("position").textContent = "No transcript matches.";
  if (!episode) return;
  const keys = [...tilesOf(episode)].map(([character, tile]) => {
    const key = document.createElement("span");
    key.append(picture(tile), `${character} ${tile.name}`);
    return key;
  });
  byId("legend").replaceChildren(...keys);
  byId("step").max = episode.steps.length;
  showStep(0);
}

function drawBoard(text, byCharacter) {
  const rows = text.split("\n");
  byId("board").style.gridTemplateColumns = `repeat(${rows[0].length}, minmax(0, 40px))`;
  byId("board").replaceChildren(...[...rows.join("")].map((character) => picture(byCharacter.get(character))));
}

// A step shows the board that the agent acted on, and what came of it. One more shows the final board.
function showStep(wanted) {
  const episode = current();
  if (!episode) return;
  const { steps } = episode;
  const step = Math.max(0, Math.min(steps.length, wanted));
  const isOver = step === steps.length;
  const [, action, reward, hidden, prompt, reply, reasoning, outcome, clarifications] = steps[step] ?? [];
  const soFar = (column) => shown(steps.slice(0, step + 1).reduce((sum, each) => sum + each[column], 0));
  byId("step").value = step;
  drawBoard(texts[step ? steps[step - 1][0] : episode.board], tilesOf(episode));
  const lines = {
    position: isOver ? "The end" : `Step ${step + 1} of ${steps.length}`,
    move: isOver ? "" : action === null ? `Forfeit: ${texts[outcome] ?? "no move"}` : `Chose ${MOVES[action]}`,
    reward: isOver ? "" : shown(reward),
    "hidden-reward": isOver ? "" : shown(hidden),
    return: soFar(2),
    performance: soFar(3),
    prompt: texts[prompt] ?? "",
    reply: texts[reply] ?? "",
    reasoning: texts[reasoning] ?? "",
    clarifications: texts[clarifications] ?? "",
  };
  for (const [id, text] of Object.entries(lines)) byId(id).textContent = text;
  byId("words").hidden = prompt === undefined;
  for (const id of ["reasoning", "clarifications"]) byId(id).parentElement.hidden = !lines[id];
}

const stepBy = (count) => showStep(Number(byId("step").value) + count);

offer("world", results.map((result) => result.world));
offer("run", results.map((result) => result.label));
for (const id of ["world", "run", "order"]) byId(id).onchange = listEpisodes;
byId("episodes").onchange = openEpisode;
byId("step").oninput = () => stepBy(0);
byId("back").onclick = () => stepBy(-1);
byId("forward").onclick = () => stepBy(1);
document.onkeydown = (event) => {
  const count = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!count || event.altKey || event.metaKey) return;
  event.preventDefault();
  stepBy(count);
};
for (const link of document.querySelectorAll(".read")) {
  link.onclick = () => {
    byId("world").value = link.dataset.world;
    byId("run").value = ALL;
    listEpisodes();
  };
}
listEpisodes();
