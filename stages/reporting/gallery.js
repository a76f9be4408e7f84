// Filters the predictions and draws one page of them, so the document stays small.
"use strict";

const PAGE = 40;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("gallery-data").textContent);
const filters = byId("filters");
const searchable = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

const predictions = data.rows.map(([picture, split, size, iou, text, truth, predicted]) => ({
  picture: data.pictures[picture],
  split: data.splits[split],
  size: data.sizes[size],
  result: iou > 0.5 ? "right" : "wrong",
  search: searchable(text),
  iou,
  text,
  truth,
  predicted,
}));
let matches = [];
let start = 0;

function filter() {
  const chosen = Object.fromEntries(new FormData(filters));
  const phrase = searchable(chosen.phrase).trim();
  const menus = ["result", "split", "size"].filter((name) => chosen[name]);
  matches = predictions.filter(
    (each) => menus.every((name) => each[name] === chosen[name]) && each.search.includes(phrase),
  );
  if (chosen.order) {
    const sign = chosen.order === "worst" ? 1 : -1;
    matches.sort((a, b) => sign * (a.iou - b.iou));
  }
  showFrom(0);
}

function showFrom(first) {
  start = first;
  const shown = matches.slice(start, start + PAGE);
  const right = matches.filter((each) => each.result === "right").length;
  const number = (value) => value.toLocaleString("en");
  byId("cards").replaceChildren(...shown.map(card));
  byId("count").textContent = shown.length
    ? `${number(start + 1)}–${number(start + shown.length)} of ${number(matches.length)}; ` +
      `${((100 * right) / matches.length).toFixed(1)}% of them are right`
    : "No prediction matches.";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE >= matches.length;
}

function card(prediction) {
  const [id, width, height, url] = prediction.picture;
  const article = byId("card").content.firstElementChild.cloneNode(true);
  const set = (selector, attributes) => {
    for (const [name, value] of Object.entries(attributes)) {
      article.querySelector(selector).setAttribute(name, value);
    }
  };
  // A box's edges are in thousandths of the picture.
  const place = ([x1, y1, x2, y2]) => ({
    x: `${x1 / 10}%`,
    y: `${y1 / 10}%`,
    width: `${(x2 - x1) / 10}%`,
    height: `${(y2 - y1) / 10}%`,
  });
  set("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": `picture ${id}` });
  set("image", { href: url });
  set("rect.true", place(prediction.truth));
  set("rect.predicted", place(prediction.predicted));
  article.className = prediction.result;
  article.querySelector(".phrase").textContent = prediction.text;
  article.querySelector("b").textContent = `${prediction.result}, IoU ${prediction.iou.toFixed(3)}`;
  article.querySelector("span").textContent = `${prediction.split}, ${prediction.size}, picture ${id}`;
  return article;
}

filters.addEventListener("input", filter);
filters.addEventListener("submit", (event) => event.preventDefault());
byId("previous").addEventListener("click", () => showFrom(start - PAGE));
byId("next").addEventListener("click", () => showFrom(start + PAGE));
// A browser restores the menus after a reload, but sends no input event for that.
window.addEventListener("pageshow", filter);
filter();
