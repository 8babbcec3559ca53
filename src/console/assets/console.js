// Keeps pages live, and sends links and forms in the background. The server renders everything.
// Other modules hear of it through the events `patched` (on the document) and `answered` (on a form).

const main = document.querySelector("main");
const liveButton = document.querySelector("#live");
// Another tab may have chosen another workspace since, so each request names that of this page.
const workspace = document.querySelector("#workspace")?.dataset.name;

async function load(url, options) {
  const response = await fetch(url, { ...options, headers: workspace ? { "Weir-Workspace": workspace } : {} });
  return { response, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

// Patching

/** What the user or a script has set, and the server knows nothing of. */
const LOCAL_ATTRIBUTES = ["open", "style"];

/** Makes `old` like `fresh` with few changes, so that focus, scrolling and selections stay. */
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.matches("[data-keep], dialog[open]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LOCAL_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const key = (node) => node.getAttribute?.("id") ?? null;
  const wanted = new Set([...fresh.children].map(key));
  for (const child of [...old.children]) {
    if (key(child) && !wanted.has(key(child))) child.remove();
  }
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    if (next?.nodeName === child.nodeName && key(next) === key(child)) {
      patch(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

// Live pages

let latestRequest = 0;

/** Fetches the page at the current address, and patches it in unless a newer request has been made. */
async function refresh({ moved = false } = {}) {
  const request = ++latestRequest;
  const { response, page } = await load(location.href);
  if (request !== latestRequest) return;
  if (!response.ok && (moved || response.status === 401)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  patch(main, page.querySelector("main"));
  document.dispatchEvent(new CustomEvent("patched", { detail: { moved } }));
}

function showLiveness(state) {
  liveButton.dataset.state = state;
  liveButton.lastElementChild.textContent = state;
}

let pendingMoves = 0;

async function keepLive() {
  for (let took = 0; ; ) {
    // A page that is slow to make is asked for less often.
    await new Promise((wake) => setTimeout(wake, Math.max(main.dataset.refresh, 4 * Math.min(took, 2500))));
    if (document.hidden || pendingMoves || liveButton.dataset.state === "Paused") continue;
    const start = performance.now();
    const state = await refresh().then(() => "Live", () => "Out of date");
    if (liveButton.dataset.state !== "Paused") showLiveness(state);
    took = performance.now() - start;
  }
}

if (liveButton) {
  liveButton.addEventListener("click", () => showLiveness(liveButton.dataset.state === "Paused" ? "Live" : "Paused"));
  keepLive();
}

// Links within a page

async function move(url) {
  if (url) history.pushState(null, "", url);
  pendingMoves++;
  await refresh({ moved: true }).catch(() => location.reload());
  pendingMoves--;
}

async function select(url) {
  await move(url);
  const panel = document.querySelector("#panel");
  panel?.lastElementChild.scrollTo(0, 0);
  panel?.focus();
}

async function closePanel() {
  const selected = main.querySelector("a[aria-current=true]");
  await move(document.querySelector("#close").href);
  selected?.focus({ preventScroll: true });
}

addEventListener("popstate", () => move());

document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && document.querySelector("#close") && !document.querySelector("dialog[open]")) closePanel();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap][href]");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.id === "close") closePanel();
  else select(link.getAttribute("href"));
});

// Forms

let latestSubmission = 0;

async function send(form, url, submitter) {
  const submission = ++latestSubmission;
  const body = new URLSearchParams(new FormData(form, submitter));
  let answer;
  try {
    const { response, page } = await load(url, { method: "POST", body });
    if (response.redirected) return leave(form, response.url);
    answer = page.querySelector("#answer") ?? notice(`The server answered ${response.status}: ${page.body.textContent}`);
  } catch {
    answer = notice("The server did not answer. The request may have taken effect all the same.");
  }
  if (submission !== latestSubmission) return;
  answer.removeAttribute("id");
  form.querySelector(".answer")?.replaceChildren(answer);
  form.dispatchEvent(new Event("answered", { bubbles: true }));
}

function notice(text) {
  return Object.assign(document.createElement("p"), { className: "notice failure", role: "alert", textContent: text });
}

async function leave(form, url) {
  if (liveButton && new URL(url).pathname === location.pathname) {
    form.closest("dialog")?.close();
    form.querySelector(".answer")?.replaceChildren();
    return move();
  }
  form.dataset.sent = "";
  if ("standsIn" in form.dataset) location.reload();
  else location.assign(url);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const action = form.getAttribute("action");
  if ("swap" in form.dataset) {
    event.preventDefault();
    const url = new URL(action, location.href);
    new FormData(form).forEach((value, name) => url.searchParams.set(name, value));
    return select(url);
  }
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || "sent" in form.dataset) return;
  form.ariaBusy = "true";
  await send(form, action, event.submitter);
  form.ariaBusy = null;
});

// A page that comes back from the browser's memory can send its forms again.
addEventListener("pageshow", () => document.querySelectorAll("[data-sent]").forEach((form) => delete form.dataset.sent));

document.addEventListener("click", ({ target }) => {
  target.closest("[data-closes]")?.closest("dialog").close();
  const { opens, ...values } = target.closest("[data-opens]")?.dataset ?? {};
  if (!opens) return;
  const form = document.getElementById(opens).querySelector("form");
  form.reset();
  form.querySelector(".answer").replaceChildren();
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  form.parentElement.showModal();
});

// An answer holds only for what was sent: a preview must not confirm other values.
document.addEventListener("input", ({ target }) => target.closest("dialog")?.querySelector(".answer").replaceChildren());

const checked = document.querySelector("form[data-check]");
if (checked) {
  const check = () => checked.ariaBusy || "sent" in checked.dataset || send(checked, checked.dataset.check);
  let timer = setTimeout(check);
  checked.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(check, 400);
  });
}

// A browser keeps the cookie from a visit that another site has begun, but not from this request.
if (document.querySelector("[data-stands-in]")) {
  fetch(location.href, { method: "HEAD" }).then(({ status }) => status !== 401 && location.replace(location.pathname + location.search));
}
