"use strict";
const COLOURS = ["#ffd60a", "#4cc9f0", "#ff7eb6", "#80ed99", "#ff9f45", "#c8b6ff"];
const CROWD = 12; // matches, beyond which their scores would hide the objects
const ROWS = { weights: "ToB's weights", merges: "Merged tokens", attention: "Attention" };
const part = (id) => document.getElementById(id);
let file, size, running = new AbortController();

// Strings become text nodes, so a phrase is never markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function say(text, isFault = false) {
  part("status").textContent = text && text[0].toUpperCase() + text.slice(1);
  part("status").className = isFault ? "fault" : "";
}

async function post(route, phrases, signal) {
  const body = new FormData();
  body.append("image", file);
  for (const phrase of phrases) body.append("phrase", phrase);
  const response = await fetch(route, { method: "POST", body, signal }).catch(() => {
    throw new Error("The server does not answer.");
  });
  const content = await response.json().catch(() => ({ detail: response.statusText }));
  signal.throwIfAborted();
  if (!response.ok) throw new Error(content.detail);
  return { content, warning: response.headers.get("Tobvg-Warning") };
}

// It stops the run before it, so that a slow answer never lands on a newer photo.
async function run() {
  running.abort();
  const { signal } = (running = new AbortController());
  const phrases = part("phrases").value.split("\n").map((line) => line.trim()).filter(Boolean);
  for (const id of ["boxes", "answers", "maps"]) part(id).replaceChildren();
  if (!file) return say("Choose a photo first.", true);
  try {
    say("Working…");
    if (!size) showPhoto((await post("preview", [], signal)).content);
    if (!phrases.length) return say("Now type what to find.");
    const { content, warning } = await post("predict", phrases, signal);
    showAnswers(content);
    for (const phrase of part("explain").checked ? phrases : []) {
      showMaps(phrase, (await post("explain", [phrase], signal)).content);
    }
    say(warning ?? "");
  } catch (error) {
    if (!signal.aborted) say(error.message, true);
  }
}

function choose(chosen) {
  if (!chosen) return;
  [file, size] = [chosen, undefined];
  part("frame").hidden = true;
  run();
}

function showPhoto({ image, width, height }) {
  size = [width, height];
  part("photo").src = image;
  part("frame").hidden = false;
}

function showAnswers(answers) {
  const count = answers.flatMap((answer) => answer.matches).length;
  part("boxes").className = count > CROWD ? "crowded" : "";
  answers.forEach(({ text, matches, truncated }, number) => {
    const scores = matches.map((match) => match.score.toFixed(2));
    const boxes = matches.map(({ bbox_xyxy }, n) => {
      const box = make("span", { className: "box", title: `${scores[n]} ${text}` }, make("span", {}, scores[n]));
      const [x1, y1, x2, y2] = bbox_xyxy.map((edge, side) => (100 * edge) / size[side % 2]);
      Object.assign(box.style, { left: `${x1}%`, top: `${y1}%`, width: `${x2 - x1}%`, height: `${y2 - y1}%` });
      return box;
    });
    const found = `${scores.length} ${scores.length > 1 ? "matches" : "match"}: ${scores.join(", ")}`;
    const item = make("li", {}, make("strong", {}, text), make("small", {}, scores.length ? found : "No match"));
    if (truncated) item.append(make("small", {}, "The model read only the start of this phrase."));
    for (const each of [item, ...boxes]) each.style.setProperty("--colour", COLOURS[number % COLOURS.length]);
    part("boxes").append(...boxes);
    part("answers").append(item);
  });
}

function showMaps(phrase, maps) {
  const figure = ({ image, caption }) =>
    make("figure", {}, make("img", { src: image, alt: "" }), make("figcaption", {}, caption));
  const section = make("section", {}, make("h2", {}, phrase));
  if (!maps.weights.length) section.append(make("small", {}, "This model does not use ToB, so it has no weights to show."));
  for (const [name, heading] of Object.entries(ROWS)) {
    const row = make("div", { className: "row" }, ...maps[name].map(figure));
    if (maps[name].length) section.append(make("div", {}, make("h3", {}, heading), row));
  }
  part("maps").append(section);
}

part("file").addEventListener("change", (event) => choose(event.target.files[0]));
part("explain").addEventListener("change", run);
part("form").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
document.addEventListener("paste", (event) => choose(event.clipboardData.files[0]));
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
});
