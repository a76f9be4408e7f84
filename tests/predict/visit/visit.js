// Uses the page in a frame of a phone's width, and writes down what it shows.
const frame = document.querySelector("iframe");
const all = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
const one = (selector) => all(selector)[0];
async function until(holds) {
  // Virtual time stands still during a request, and would run out during a mere timer.
  while (!holds()) await fetch("/health");
}
function drop(content) {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([content], "photo"));
  one("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}

async function visit() {
  drop("no picture");
  await until(() => one("#status.fault"));
  const fault = one("#status").textContent;
  drop(await (await fetch("photo.tiff")).blob());
  await until(() => one("#photo").naturalWidth);
  const phrases = JSON.parse(decodeURIComponent(location.hash.slice(1)));
  one("#phrases").value = phrases.join("\n");
  one("#explain").checked = true;
  one("button").click();
  await until(() => all("#maps section").length === phrases.length || one("#status.fault"));
  await until(() => all("figure img").every((each) => each.complete));
  const photo = one("#photo").getBoundingClientRect();
  const inPhoto = ({ left, top, right, bottom }) =>
    [left, top, right, bottom].map((edge, n) => (n % 2 ? (edge - photo.top) / photo.height : (edge - photo.left) / photo.width));
  return {
    fault,
    phrases: all("#answers strong, #maps h2").map((each) => each.textContent),
    scores: all(".box").map((each) => each.textContent),
    boxes: all(".box").map((each) => inPhoto(each.getBoundingClientRect())),
    maps: all("figure").filter((each) => each.firstChild.naturalWidth).map((each) => each.textContent),
    injected: all(".injected").length,
    width: frame.contentDocument.documentElement.scrollWidth,
    origins: frame.contentWindow.performance.getEntriesByType("resource").map((each) => new URL(each.name).origin),
  };
}

frame.addEventListener("load", async () => {
  const seen = await visit().catch((error) => ({ error: String(error) }));
  document.getElementById("seen").textContent = JSON.stringify(seen);
});
