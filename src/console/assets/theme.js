// Not a module, so that it runs before the first paint.

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = next === system ? "" : next;
  localStorage.setItem("theme", dataset.theme);
});
