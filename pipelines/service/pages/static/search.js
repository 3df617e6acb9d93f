// The URL's fragment names the search, so Back, a reload and a pasted link all lead to it.
import { ask, SavedSearch } from "./saved-search.js";

const DOUBLE_CLICK_MS = 500;
const RETRY_MS = 2000;

const $ = (selector, within = document) => within.querySelector(selector);
const form = $("#start");
let datasets = [];
let current = null;
let drawnRound = null;
let latestOpening = null;

const nameOf = (item) => item.title ?? item.item_id;
const isWaiting = () => $("#shown").ariaBusy === "true";
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

function say({ status = "", problem = "" } = {}) {
  $("#status").textContent = status;
  $("#problem").textContent = problem;
}

function fromTemplate(template, item) {
  const made = $(template).content.firstElementChild.cloneNode(true);
  const image = $("item-image", made);
  made.dataset.item = item.item_id;
  $(".title", made).textContent = $(".title", made).title = nameOf(item);
  image.setAttribute("name", nameOf(item));
  if (item.has_picture) {
    image.setAttribute("src", `${current.path}/picture?${new URLSearchParams({ item_id: item.item_id })}`);
  }
  for (const button of made.querySelectorAll("button")) button.ariaLabel = `${button.textContent} ${nameOf(item)}`;
  return made;
}

function card(item) {
  const made = fromTemplate("#card", item);
  const kind = [item.brand, item.categories.at(-1)].filter(Boolean).join(" · ");
  $(".about", made).textContent = [kind, item.description].filter(Boolean).join("\n") || `Item ${item.item_id}`;
  $(".price", made).textContent = item.price?.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  return made;
}

// Cards are made once a round, so that saving a mark moves neither the focus nor the page.
function draw() {
  const { round, shown } = current.state;
  const marks = current.marks;
  if (round !== drawnRound) {
    drawnRound = round;
    $("#round").textContent = shown.length ? `Round ${round}` : "Every item has been shown";
    $("#next").hidden = !shown.length;
    $("#shown").replaceChildren(...shown.map(card));
    $("#round").focus({ preventScroll: true });
    if ($("#round").getBoundingClientRect().top < 0) $("#round").scrollIntoView();
  }
  for (const made of $("#shown").children) {
    $(".like", made).ariaPressed = marks.get(made.dataset.item) === true;
    $(".dislike", made).ariaPressed = marks.get(made.dataset.item) === false;
  }
  drawLiked(current.state.liked.filter(({ item_id }) => !marks.has(item_id) || marks.get(item_id)).reverse());
}

function drawLiked(liked) {
  const drawn = [...$("#liked").children].map((made) => made.dataset.item);
  $("#liked-title").textContent = `Liked so far: ${liked.length}`;
  if (JSON.stringify(drawn) === JSON.stringify(liked.map((item) => item.item_id))) return;
  if ($("#liked").contains(document.activeElement)) $("#liked-title").focus();
  $("#liked").replaceChildren(...liked.map((item) => fromTemplate("#liked-item", item)));
}

function show(search) {
  current = search;
  drawnRound = null;
  $("#search").hidden = $("aside").hidden = $("#next").hidden = !search;
  $("#intro").hidden = Boolean(search);
  $("#shown").replaceChildren();
  $("#liked").replaceChildren();
  if (!search) return;
  form.shop.value = search.dataset;
  form.user.value = search.state.user_id ?? "";
  form.query.value = search.state.query;
  followDataset();
  draw();
}

// Of several that are asked for in a row, only the last is shown.
async function opening(status, get) {
  const mine = (latestOpening = {});
  show(null);
  say({ status });
  const found = await get().catch((error) => error);
  if (mine !== latestOpening) return null;
  const failed = found instanceof Error;
  say(failed ? { problem: found.message } : {});
  if (!failed) show(found);
  return current;
}

function openFromUrl() {
  const [dataset, id] = location.hash.slice(1).split("/");
  return opening(id ? "Opening the search…" : "", async () => (id ? SavedSearch.open(dataset, id) : null));
}

async function sync(search) {
  const hadMarks = !search.isSaved;
  const error = await search.sync().catch((error) => error);
  if (error && !search.isSaved) retryLater(search);
  if (search !== current || isWaiting()) return;
  const round = drawnRound;
  draw();
  if (error) say({ problem: error.message + (search.isSaved ? "" : " Your marks will be saved once it answers.") });
  else if (drawnRound !== round) say({ status: `This search had gone on to round ${drawnRound}.` });
  else if (hadMarks && search.isSaved) say({ status: "Saved." });
}

const retries = new WeakMap();
function retryLater(search) {
  clearTimeout(retries.get(search));
  retries.set(search, setTimeout(sync, RETRY_MS, search));
}

function mark(button, liked) {
  current.mark(button.closest("li").dataset.item, liked);
  draw();
  if (!isWaiting()) say({ status: "Saving…" });
  sync(current);
}

// The button stays busy for as long as a double click takes, however soon the reply comes.
async function once(button, work) {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = true;
  await Promise.all([work(), pause(DOUBLE_CLICK_MS)]);
  button.ariaDisabled = false;
}

async function nextRound() {
  const search = current;
  say({ status: "Choosing the next round…" });
  $("#shown").ariaBusy = true;
  const error = await search.next(drawnRound).catch((error) => error);
  $("#shown").ariaBusy = false;
  if (search !== current) return;
  say(error ? { problem: `${error.message}${error.isRefusal ? "" : " Try again."}` } : {});
  draw();
}

async function start() {
  const dataset = form.shop.value;
  const body = { user_id: form.user.value.trim() || null, query: form.query.value };
  // The search that was open keeps its place in the history, even if this one cannot start.
  if (current) history.pushState(null, "", location.pathname + location.search);
  const status = "Starting. The first search loads the model, which takes a few seconds.";
  const search = await opening(status, () => SavedSearch.start(dataset, body));
  if (search) history.replaceState(null, "", `#${dataset}/${search.state.search_id}`);
}

function followDataset() {
  const users = datasets.find(({ name }) => name === form.shop.value)?.example_users ?? [];
  $("#users").replaceChildren(...users.map((user) => new Option(user)));
  for (const link of document.querySelectorAll("header a")) link.search = new URLSearchParams({ dataset: form.shop.value });
}

$("#shown").onclick = ({ target }) => {
  if (target.matches("button")) mark(target, target.ariaPressed === "true" ? null : target.matches(".like"));
};
$("#liked").onclick = ({ target, detail }) => {
  if (target.matches("button") && detail < 2) mark(target, null);
};
$("#next").onclick = ({ detail }) => detail < 2 && once($("#next"), nextRound);
$(".skip").onclick = (event) => {
  event.preventDefault(); // its fragment would replace the search's
  $("main").focus();
};
form.shop.onchange = followDataset;
form.onsubmit = (event) => {
  event.preventDefault();
  once($("button", form), start);
};
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.ctrlKey || event.repeat || $("#next").hidden) return;
  event.preventDefault();
  $("#next").click();
});
addEventListener("hashchange", openFromUrl);
addEventListener("pagehide", () => current?.sendMarks().catch(() => {}));
document.addEventListener("visibilitychange", () => current && !document.hidden && sync(current));

try {
  datasets = await ask("datasets");
  if (!datasets.length) throw new Error("Nothing is trained yet. Run: winnowrec demo");
  const wanted = new URLSearchParams(location.search).get("dataset");
  form.shop.replaceChildren(...datasets.map(({ name }) => new Option(name, name, false, name === wanted)));
  followDataset();
  await openFromUrl();
} catch (error) {
  say({ problem: error.message });
}
