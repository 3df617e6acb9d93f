// The address's fragment names the search, so a reload or a restart comes back to it.
const $ = (selector, within = document) => within.querySelector(selector);
const form = $("#start");
let datasets = [];
let current = null;

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(answer.detail[0]?.msg ?? answer.detail);
  return answer;
}

async function working(message, work) {
  const buttons = document.querySelectorAll("button.main");
  buttons.forEach((button) => (button.disabled = true));
  $("#status").textContent = message;
  $("#problem").textContent = "";
  try {
    await work();
  } catch (error) {
    $("#problem").textContent = error.message;
  }
  $("#status").textContent = "";
  buttons.forEach((button) => (button.disabled = false));
}

const searches = (dataset) => `datasets/${encodeURIComponent(dataset)}/searches`;

function card(item) {
  const made = $("#card").content.firstElementChild.cloneNode(true);
  const image = $("img", made);
  made.dataset.item = item.item_id;
  $(".title", made).textContent = $(".title", made).title = item.title ?? item.item_id;
  image.onerror = () => image.remove();
  if (item.has_picture) image.src = `${current.path}/picture?${new URLSearchParams({ item_id: item.item_id })}`;
  else image.remove();
  return made;
}

function show(dataset, state) {
  current = { dataset, round: state.round, path: `${searches(dataset)}/${state.search_id}` };
  history.replaceState(null, "", `#${dataset}/${state.search_id}`);
  form.shop.value = dataset;
  form.user.value = state.user_id ?? "";
  form.query.value = state.query;
  $("#round").textContent = state.shown.length ? `Round ${state.round}` : "Every item has been shown";
  $("#next").hidden = !state.shown.length;
  $("#shown").replaceChildren(...state.shown.map(card));
  $("#liked").replaceChildren(...state.liked.map(card).reverse());
  document.querySelectorAll("#liked .choices").forEach((choices) => choices.remove());
  $("#liked-title").textContent = `Liked so far: ${state.liked.length}`;
  $("main").hidden = false;
}

function offerUsers() {
  const users = datasets.find(({ name }) => name === form.shop.value)?.example_users ?? [];
  $("#users").replaceChildren(...users.map((user) => new Option(user)));
}

$("#shown").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  const pressed = target.ariaPressed === "true";
  for (const button of target.parentElement.children) button.ariaPressed = button === target && !pressed;
};

$("#next").onclick = () =>
  working("", async () => {
    const marked = (kind) =>
      [...document.querySelectorAll(`#shown .${kind}[aria-pressed="true"]`)].map(
        (button) => button.closest("li").dataset.item,
      );
    const reply = { round: current.round, liked: marked("like"), disliked: marked("dislike") };
    show(current.dataset, await ask(`${current.path}/answers`, reply));
  });

form.shop.onchange = offerUsers;
form.onsubmit = (event) => {
  event.preventDefault();
  const dataset = form.shop.value;
  const start = { user_id: form.user.value.trim() || null, query: form.query.value };
  working("Starting. The first search loads the model, which takes a few seconds.", async () =>
    show(dataset, await ask(searches(dataset), start)),
  );
};

const intro = $("#status").textContent;
await working("", async () => {
  datasets = await ask("datasets");
  if (!datasets.length) throw new Error("Nothing is trained yet. Run: winnowrec demo");
  form.shop.replaceChildren(...datasets.map(({ name }) => new Option(name)));
  const [dataset, search] = location.hash.slice(1).split("/");
  if (search) show(dataset, await ask(`${searches(dataset)}/${encodeURIComponent(search)}`));
  offerUsers();
});
if (!current) $("#status").textContent = intro;
