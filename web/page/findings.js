// The findings, each a link to its evidence.
/* global report, link, byId, element, classed, spanText, viewAround */
/* exported findingElements */
"use strict";

const FINDINGS_OPEN = 3;

/**
 * The first that a finding's command matches says where the page has the same.
 * @type {[RegExp, Partial<State>][]}
 */
const EVIDENCE = [
  [/^report (tree|flat)/, { tab: "flame", measure: "cpu" }],
  [/^report waits(?! --by reason)/, { tab: "flame", measure: "waits" }],
  [/^report heap/, { tab: "flame", measure: "live" }],
  [/^report requests/, { tab: "requests" }],
  [/^report sched/, { tab: "threads" }],
  [/^report tasks/, { tab: "tasks" }],
  [/^report rss/, { tab: "memory" }],
  [/^(report syscalls|dump)/, { tab: "syscalls" }],
];

/** @param {Finding} finding */
function findingElement(finding) {
  const { kind, text, evidence, pid, tid } = finding;
  const command = evidence.replace(/^tracectl /, "");
  const match = EVIDENCE.find(([pattern]) => pattern.test(command));
  const view = command.match(/^report (\w+( --by \w+)?)/);
  const changes = {
    ...(match ? match[1] : { tab: "tables", table: view ? view[1] : "" }),
    ...{ range: spanText(finding), view: viewAround(finding) },
    ...{ pid: pid && !tid ? String(pid) : "", tid: tid ? String(tid) : "" },
    // These two blame sleeps and reads that would otherwise pass for idleness.
    idle: kind === "sleep" || kind === "slow_peer" ? "1" : "",
    ...{ filter: "", direction: "", zoom: "", search: "", request: "" },
  };
  const anchor = link(text, changes);
  anchor.addEventListener("click", () => byId("timeline-section").scrollIntoView());
  return element("li", element("b", `${kind}: `), anchor, " ", element("code", evidence));
}

function findingElements() {
  const items = report.findings.map(findingElement);
  if (!items.length) {
    return [classed("p", "note", "No findings: nothing that was recorded held this program up.")];
  }
  const first = element("ol", ...items.slice(0, FINDINGS_OPEN));
  const rest = element("ol", ...items.slice(FINDINGS_OPEN));
  rest.setAttribute("start", String(FINDINGS_OPEN + 1));
  const more = element("details", element("summary", `${rest.children.length} smaller`), rest);
  return rest.children.length ? [first, more] : [first];
}
