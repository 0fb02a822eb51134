// @ts-check
// Tells whether a page is about to change. It runs before the page's own scripts and, unlike the other scripts
// here, in their world, since timers can be seen from nowhere else.

(() => {
  /** A longer timer is a session timeout or a carousel, rather than content on its way. */
  const SHORT_TIMER_MS = 3000;
  /** A callback that has repeated this long without changing the page is polling. */
  const IDLE_LOOP_MS = 1000;
  /** How long the page must rest after a change, since one tends to bring another. */
  const QUIET_MS = 100;
  /** How long one question may wait for the page to load, or to be painted. */
  const ANSWER_MS = 100;
  const MAX_CALLBACKS = 1000;
  const KEY = Symbol.for("gangway.activity");

  const later = setTimeout.bind(window);
  const nextFrame = requestAnimationFrame.bind(window);
  const now = performance.now.bind(performance);
  const sourceOf = Function.prototype.toString;

  /** @type {Set<string>} The timers and frame callbacks that are worth waiting for. */
  const awaited = new Set();
  /** @type {Map<string, number>} When each callback was first scheduled, by its source. */
  const firstScheduled = new Map();
  let changedAt = -Infinity;

  // In a document that may run no scripts, such as a code host's raw file, no callback is ever called.
  let callbacksRun = false;
  const probe = new EventTarget();
  probe.addEventListener("probe", () => (callbacksRun = true));
  probe.dispatchEvent(new Event("probe"));

  /** @param {Function} callback */
  function isPolling(callback) {
    const source = sourceOf.call(callback).slice(0, 200);
    if (!firstScheduled.has(source) && firstScheduled.size < MAX_CALLBACKS) firstScheduled.set(source, now());
    return now() - Math.max(firstScheduled.get(source) ?? 0, changedAt) >= IDLE_LOOP_MS;
  }

  /**
   * @param {string} schedule The name of the function that schedules a callback.
   * @param {string} cancel The name of the function that takes it back.
   * @param {"timer" | "frame"} kind Each kind counts its ids by itself.
   */
  function watch(schedule, cancel, kind) {
    /** @type {(name: string, apply: (original: Function, self: unknown, values: any[]) => unknown) => boolean} */
    const wrap = (name, apply) => Reflect.set(window, name, new Proxy(Reflect.get(window, name), { apply }));
    wrap(schedule, (original, self, [given, ...rest]) => {
      if (rest[0] > SHORT_TIMER_MS) return Reflect.apply(original, self, [given, ...rest]);
      const callback = typeof given === "function" ? given : () => (0, eval)(given);
      /** @type {(this: unknown, ...values: unknown[]) => unknown} */
      const run = function (...values) {
        if (schedule !== "setInterval" || isPolling(callback)) awaited.delete(kind + id);
        return Reflect.apply(callback, this, values);
      };
      const id = Reflect.apply(original, self, [run, ...rest]);
      if (!isPolling(callback)) awaited.add(kind + id);
      return id;
    });
    wrap(cancel, (original, self, values) => {
      awaited.delete(kind + values[0]);
      return Reflect.apply(original, self, values);
    });
  }

  function isAboutToRefresh() {
    const refresh = document.querySelector("meta[http-equiv=refresh i]")?.getAttribute("content");
    return parseFloat(refresh ?? "") * 1000 <= SHORT_TIMER_MS;
  }

  function isAnimating() {
    return document.getAnimations().some(({ playState, effect }) => {
      return playState === "running" && Number(effect?.getComputedTiming().endTime) <= SHORT_TIMER_MS;
    });
  }

  /** The same watchers, in those frames that this one may look into. */
  function inFrames() {
    return Array.from({ length: window.length }).flatMap((_, index) => {
      try {
        return Reflect.get(window[index], KEY) ?? [];
      } catch {
        return [];
      }
    });
  }

  /** @param {(resolve: (value?: unknown) => void) => void} subscribe */
  function briefly(subscribe) {
    if (!callbacksRun) return Promise.resolve();
    return new Promise((resolve) => {
      subscribe(resolve);
      later(resolve, ANSWER_MS);
    });
  }

  const activity = Object.freeze({
    /** Forgets what is pending, so that only the effects of the next action are waited for. */
    reset() {
      awaited.clear();
      firstScheduled.clear();
      inFrames().forEach((frame) => frame.reset());
    },

    /** @returns {boolean} */
    isChanging() {
      if (awaited.size > 0 || now() - changedAt < QUIET_MS) return true;
      return isAboutToRefresh() || isAnimating() || inFrames().some((frame) => frame.isChanging());
    },

    /** Scroll and intersection handlers run only when the page is painted. */
    async painted() {
      await briefly((resolve) => nextFrame(() => nextFrame(resolve)));
    },

    async state() {
      if (document.readyState !== "complete") await briefly((resolve) => addEventListener("load", resolve));
      // Frameworks render in a task of their own, which is already in the queue.
      await briefly((resolve) => later(resolve));
      if (document.readyState === "loading") return "parsing";
      return activity.isChanging() ? "changing" : "still";
    },
  });

  Object.defineProperty(window, KEY, { value: activity });
  watch("setTimeout", "clearTimeout", "timer");
  watch("setInterval", "clearInterval", "timer");
  watch("requestAnimationFrame", "cancelAnimationFrame", "frame");
  addEventListener("DOMContentLoaded", () => {
    const changes = new MutationObserver(() => (changedAt = now()));
    changes.observe(document, { subtree: true, childList: true, characterData: true });
  });
})();
