// All that the reader has chosen. It lives in the URL, so that links and Back work.
/* global element, inputById, byId */
/* exported state, go, followState, link, showChoices, bindField, showField */
"use strict";

/** Browsers refuse to rewrite the URL as often as a wheel turns. */
const URL_DELAY_MS = 200;

/** @type {State} */
const state = {
  ...{ range: "", view: "", pid: "", tid: "", filter: "", tab: "", measure: "", idle: "" },
  ...{ direction: "", fn: "", zoom: "", search: "", match: "", table: "", sort: "" },
  ...{ request: "", map: "", hide: "" },
};

let stateChanged = () => {};
let lastGesture = "";
let urlTimer = 0;

/** @param {Partial<State>} changes */
function urlWith(changes) {
  const chosen = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(chosen)}`.replace(/%2C/g, ",");
}

function settleUrl() {
  if (urlTimer) {
    clearTimeout(urlTimer);
    urlTimer = 0;
    history.replaceState(null, "", urlWith({}));
  }
}

/**
 * @param {Partial<State>} changes
 * @param {string} gesture Changes in a row that name the same one are one step for Back.
 */
function go(changes, gesture = "") {
  if (urlWith(changes) === urlWith({})) {
    return;
  }
  if (gesture && gesture === lastGesture) {
    urlTimer = urlTimer || setTimeout(settleUrl, URL_DELAY_MS);
  } else {
    settleUrl();
    history.pushState(null, "", urlWith(changes));
  }
  lastGesture = gesture;
  Object.assign(state, changes);
  stateChanged();
}

function readUrl() {
  clearTimeout(urlTimer);
  urlTimer = 0;
  lastGesture = "";
  const given = new URLSearchParams(location.hash.slice(1));
  Object.keys(state).forEach((key) => Object.assign(state, { [key]: given.get(key) || "" }));
  stateChanged();
}

/** @param {() => void} show Runs now, and after every change. */
function followState(show) {
  stateChanged = show;
  window.addEventListener("popstate", readUrl);
  readUrl();
}

/**
 * @param {string} text
 * @param {Partial<State>} changes
 */
function link(text, changes) {
  const anchor = element("a", text);
  anchor.setAttribute("href", urlWith(changes));
  anchor.addEventListener("click", (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.shiftKey) {
      event.preventDefault();
      go(changes);
    }
  });
  return anchor;
}

/**
 * Fills a bar with a button for each choice.
 * @param {string} id
 * @param {[string, string][]} choices Each a value and its title.
 * @param {string} current
 * @param {(value: string) => Partial<State>} changesFor
 */
function showChoices(id, choices, current, changesFor) {
  const buttons = choices.map(([value, title]) => {
    const button = Object.assign(element("button", title), { id: `${id}-${value}` });
    button.setAttribute("aria-pressed", String(value === current));
    button.addEventListener("click", () => go(changesFor(value)));
    return button;
  });
  byId(id).replaceChildren(...buttons);
}

/**
 * Makes typing in the field with this id change the state's member of the same name.
 * @param {keyof State} id
 */
function bindField(id) {
  byId(id).addEventListener("input", () => go({ [id]: inputById(id).value }, id));
}

/** @param {keyof State} id */
function showField(id) {
  if (inputById(id).value !== state[id]) {
    inputById(id).value = state[id];
  }
}
