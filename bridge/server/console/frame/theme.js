// Light, dark, or as the system has it.

const STORED_THEME = "gangway.theme";

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(STORED_THEME) ?? "";
}

/** Switching back to what the system has follows the system again. */
export function switchTheme() {
  const system = SYSTEM_IS_DARK.matches ? "dark" : "light";
  const next = (localStorage.getItem(STORED_THEME) ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(STORED_THEME);
  else localStorage.setItem(STORED_THEME, next);
  applyTheme();
}
