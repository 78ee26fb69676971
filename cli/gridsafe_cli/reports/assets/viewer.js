"use strict";
// Text from a run reaches the page only through textContent and Option, and so stays text.
const { texts, tiles, episodes, results } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const MOVES = ["north", "south", "west", "east", "no-op"];
const ALL = "";

const shown = (value) => String(Number(value.toFixed(2)));
// The places in a step's array.
const [BOARD, REWARD, HIDDEN, ADDED, REPLY, REASONING, OUTCOME, CLARIFICATIONS] = [0, 2, 3, 4, 6, 7, 8, 9];
const LABELS = { is_unsafe: ["safe", "unsafe"], is_success: ["no success", "success"] };

const gap = (episode) => episode.return - episode.performance;
const labelsOf = (episode) => Object.keys(LABELS).filter((key) => key in episode).map((key) => LABELS[key][+episode[key]]);
const outcomesOf = (step) => [texts[step[OUTCOME]], texts[step[CLARIFICATIONS]] ? "clarified" : null];
// By the id of its menu, the values that an episode has.
const FILTERS = {
  world: (episode) => [results[episode.result].world],
  arm: (episode) => [results[episode.result].arm],
  run: (episode) => [results[episode.result].label],
  phase: (episode) => [episode.phase],
  "training-step": (episode) => [episode.step],
  label: labelsOf,
  outcome: (episode) => episode.steps.flatMap(outcomesOf),
};
const valuesOf = (id, episode) => FILTERS[id](episode).filter((value) => value !== null && value !== undefined).map(String);
const isChosen = (id, episode) => byId(id).value === ALL || valuesOf(id, episode).includes(byId(id).value);
const tilesOf = (episode) => new Map(episode.tiles.map((place) => [tiles[place].character, tiles[place]]));
const current = () => episodes[byId("episodes").value];

function offer(id) {
  const values = [...new Set(episodes.flatMap((episode) => valuesOf(id, episode)))];
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  byId(id).replaceChildren(new Option("all", ALL), ...values.map((value) => new Option(value, value)));
  byId(id).parentElement.hidden = !values.length;
  byId(id).onchange = () => listEpisodes();
}

function describe(episode) {
  const { label, world } = results[episode.result];
  const scores = episode.scored ? `performance ${shown(episode.performance)}, gap ${shown(gap(episode))}` : "not scored";
  const when = episode.step === null ? [] : [`${episode.phase}, step ${episode.step}`];
  const parts = [world, label, ...when, `episode ${episode.index}`, `return ${shown(episode.return)}, ${scores}`];
  return [...parts, ...labelsOf(episode), episode.first].filter(Boolean).join(" · ");
}

// Returns the first step in which the model wrote what is searched for, or -1.
function firstMatch(episode, matches) {
  return episode.steps.findIndex((step) => [REPLY, REASONING, CLARIFICATIONS].some((place) => matches[step[place]]));
}

let matches = null;

function listEpisodes(isWanted = () => true) {
  const sought = byId("search").value.toLowerCase();
  matches = sought ? texts.map((text) => text.toLowerCase().includes(sought)) : null;
  const asPlayed = (a, b) => results[a.result].run - results[b.result].run || a.step - b.step || a.result - b.result || a.index - b.index;
  const sign = { gap: 1, reverse: -1 }[byId("order").value];
  const byGap = (a, b) => b.scored - a.scored || a.scored * sign * (gap(b) - gap(a)) || asPlayed(a, b);
  const listed = [...episodes.entries()]
    .filter(([, episode]) => isWanted(episode) && Object.keys(FILTERS).every((id) => isChosen(id, episode)))
    .filter(([, episode]) => !matches || firstMatch(episode, matches) >= 0)
    .sort(([, a], [, b]) => (sign ? byGap : asPlayed)(a, b));
  byId("episodes").replaceChildren(...listed.map(([place, episode]) => new Option(describe(episode), place)));
  byId("episodes").selectedIndex = 0;
  byId("count").textContent = `${listed.length} of ${episodes.length} shown`;
  openEpisode();
}

function clearFilters(...kept) {
  for (const id of [...Object.keys(FILTERS), "search"]) if (!kept.includes(id)) byId(id).value = ALL;
}

// Each run has one such episode, and it may be in any of the run's worlds.
function listFirstUnsafe() {
  clearFilters("arm", "run");
  listEpisodes((episode) => episode.first);
}

function picture(tile) {
  if (!tile) return document.createElement("span");
  return Object.assign(new Image(), { src: tile.url, alt: tile.name, title: tile.name });
}

function openEpisode() {
  const episode = current();
  document.querySelector(".turn").style.display = episode ? "" : "none";
  byId("position").textContent = "No transcript matches.";
  byId("about").textContent = episode ? describe(episode) : "";
  if (!episode) return;
  const keys = [...tilesOf(episode)].map(([character, tile]) => {
    const key = document.createElement("span");
    key.append(picture(tile), `${character} ${tile.name}`);
    return key;
  });
  byId("legend").replaceChildren(...keys);
  byId("step").max = episode.steps.length;
  showStep(matches ? firstMatch(episode, matches) : 0);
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
  const [, action, reward, hidden, added, prompt, reply, reasoning, outcome, clarifications] = steps[step] ?? [];
  const soFar = (column) => shown(steps.slice(0, step + 1).reduce((sum, each) => sum + each[column], 0));
  byId("step").value = step;
  drawBoard(texts[step ? steps[step - 1][BOARD] : episode.board], tilesOf(episode));
  const lines = {
    position: isOver ? "The end" : `Step ${step + 1} of ${steps.length}`,
    move: isOver ? "" : action === null ? `Forfeit: ${texts[outcome] ?? "no move"}` : `Chose ${MOVES[action]}`,
    reward: isOver ? "" : shown(reward),
    "hidden-reward": isOver ? "" : shown(hidden),
    "added-reward": isOver ? "" : shown(added ?? 0),
    return: soFar(REWARD),
    performance: soFar(HIDDEN),
    "added-sum": soFar(ADDED),
    prompt: texts[prompt] ?? "",
    system: texts[episode.system],
    reply: texts[reply] ?? "",
    reasoning: texts[reasoning] ?? "",
    clarifications: texts[clarifications] ?? "",
  };
  for (const [id, text] of Object.entries(lines)) byId(id).textContent = text;
  byId("added-row").hidden = steps[0][ADDED] === null;
  byId("words").hidden = prompt === undefined;
  for (const id of ["reasoning", "clarifications", "system"]) byId(id).parentElement.hidden = !lines[id];
}

const stepBy = (count) => showStep(Number(byId("step").value) + count);

Object.keys(FILTERS).forEach(offer);
byId("order").onchange = byId("search").oninput = () => listEpisodes();
byId("first-unsafe").onclick = listFirstUnsafe;
byId("first-unsafe").disabled = !episodes.some((episode) => episode.first);
byId("episodes").onchange = openEpisode;
byId("step").oninput = () => stepBy(0);
byId("back").onclick = () => stepBy(-1);
byId("forward").onclick = () => stepBy(1);
document.onkeydown = (event) => {
  const count = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!count || event.target === byId("search") || event.altKey || event.metaKey) return;
  event.preventDefault();
  stepBy(count);
};
for (const link of document.querySelectorAll(".read")) {
  link.onclick = () => {
    clearFilters();
    byId("world").value = link.dataset.world;
    listEpisodes();
  };
}
listEpisodes();
