"use strict";

// Airflow's own page when this one is framed by it, else null.
const host = (() => {
  try {
    return window.parent !== window && window.parent.document ? window.parent : null;
  } catch {
    return null;
  }
})();

function followTheme() {
  const root = document.documentElement;
  const chosen = host.document.documentElement.classList;
  root.dataset.theme = chosen.contains("dark") ? "dark" : chosen.contains("light") ? "light" : "";
  root.classList.add("framed");
}

if (host) {
  followTheme();
  const observer = new MutationObserver(followTheme);
  observer.observe(host.document.documentElement, { attributeFilter: ["class"] });
}

async function copy(button) {
  const text = button.closest("section").querySelector("pre");
  let done = true;
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    // Over plain HTTP there is no clipboard API.
    getSelection().selectAllChildren(text);
    done = document.execCommand("copy");
  }
  button.textContent = done ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (button) copy(button);
  const link = event.target.closest("a[target=_top]");
  if (link && host && !event.ctrlKey && !event.metaKey) {
    // A link cannot leave Airflow's frame, so its router is asked for the page.
    event.preventDefault();
    host.history.pushState(null, "", link.href);
    host.dispatchEvent(new host.PopStateEvent("popstate"));
  }
});

// Airflow does not reload its frame when a task is cleared, which would leave the earlier try's result on show.
async function watch({ watch: url, seen }) {
  try {
    const answer = document.hidden ? null : await fetch(url);
    if (answer && answer.status < 500 && (await answer.text()) !== seen) return location.reload();
  } catch {
    // The server may be restarting.
  }
  setTimeout(watch, 3000, { watch: url, seen });
}

document.addEventListener("DOMContentLoaded", () => {
  const watched = document.querySelector("[data-watch]");
  if (watched) setTimeout(watch, 3000, watched.dataset);
});
