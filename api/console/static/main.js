// Finds who is signed in, and shows the page that the address names.

import { auth, endSession, forgetFarewell, loadSession, session } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { capital, messageOf } from "./lib/format.js";
import { guardDecisions } from "./lib/intent.js";
import { carryOrg, currentRoute, followAddress, go, href, redirect, replaceAddress } from "./lib/route.js";
import { announce, watchSession } from "./lib/watch.js";
import { action, empty, failure, notice, select, toast } from "./lib/widgets.js";
import { activityPage } from "./pages/activity.js";
import { approvalsPage } from "./pages/approvals.js";
import { grantsPage } from "./pages/grants.js";
import { judgePage } from "./pages/judge.js";
import { limitsPage } from "./pages/limits.js";
import { mcpPage } from "./pages/mcp.js";
import { notificationsPage } from "./pages/notifications.js";
import { orgsPage } from "./pages/orgs.js";
import { policiesPage } from "./pages/policies.js";
import { rulePage } from "./pages/rule.js";
import { signInPage } from "./pages/sign-in.js";
import { startPage } from "./pages/start.js";
import { teamPage } from "./pages/team.js";
import { upstreamsPage } from "./pages/upstreams.js";
import { followHolds } from "./parts/hold-alerts.js";

// Admins see every page. `roles` are the others who do; the API enforces the same.
const PAGES = [
  { name: "approvals", title: "Approvals", roles: ["operator"], show: approvalsPage },
  { name: "grants", title: "Grants", roles: ["operator"], show: grantsPage },
  { name: "limits", title: "Limits", roles: ["operator"], show: limitsPage },
  { name: "activity", title: "Activity", roles: ["auditor"], show: activityPage },
  { name: "policies", title: "Policies", roles: ["operator"], show: policiesPage, withoutOrg: true },
  { name: "judge", title: "Judge", roles: ["operator", "auditor"], show: judgePage },
  { name: "team", title: "Team", roles: [], show: teamPage },
  { name: "upstreams", title: "Upstreams", roles: [], show: upstreamsPage },
  { name: "mcp", title: "MCP", roles: [], show: mcpPage },
  { name: "notifications", title: "Notifications", roles: ["operator"], show: notificationsPage },
  { name: "orgs", title: "Orgs", roles: [], show: orgsPage, withoutOrg: true, platformOnly: true },
  { name: "start", title: "Get started", roles: [], show: startPage, withoutOrg: true, unlisted: true },
  { name: "rule", title: "Confirm a rule", roles: ["operator", "auditor"], show: rulePage, unlisted: true },
];

const bar = document.getElementById("bar");
const main = document.getElementById("page");
const warnings = document.getElementById("warnings");
let visit = new AbortController();

async function navigate() {
  visit.abort();
  visit = new AbortController();
  const route = { ...currentRoute(), signal: visit.signal };
  document.querySelector("dialog")?.close();
  try {
    const knowsOrg = session.me?.orgs.includes(route.query.org ?? session.org);
    if (route.name !== "sign-in" && !knowsOrg) {
      await loadSession();
      if (session.me) announce("seen"); // this may be the end of somebody's sign-in through the provider
    }
    if (route.signal.aborted) return;
    if (route.name === "sign-in" || !session.me) {
      document.title = "Sign in · Holdgate";
      carryOrg("");
      fill(bar);
      if (session.me) fill(warnings);
      fill(main, signInPage(route));
    } else {
      showPage(route);
    }
  } catch (error) {
    if (!route.signal.aborted) fill(main, h("div.page", failure(error, navigate)));
  }
}

/** Leaves nothing of a sign-in on screen, and does not wait for the server to do so. */
function clear() {
  document.title = "Holdgate";
  carryOrg("");
  for (const box of document.querySelectorAll("dialog")) box.remove();
  for (const region of [bar, warnings, main, document.getElementById("toast")]) fill(region);
}

/** The server takes the cookie whenever it answers, even to say that it could not record the end. */
async function signOut() {
  const trouble = await auth("POST", "/logout").then(
    () => "",
    (error) => (error.status === 503 ? messageOf(error) : Promise.reject(error)),
  );
  forgetFarewell();
  announce("ended");
  carryOrg("");
  replaceAddress("");
  endSession();
  if (trouble) fill(warnings, notice("bad", trouble));
}

function showPage(route) {
  const { me } = session;
  if (!route.name && me.needs_first_agent) return redirect("start", route.query);
  const open = PAGES.filter((page) => session.holds(...page.roles) && !(page.platformOnly && me.org));
  const page = route.name ? open.find(({ name }) => name === route.name) : open[0];
  const wanted = [route.query.org, session.org, localStorage.getItem("org"), me.orgs[0]];
  session.org = me.org || (wanted.find((org) => me.orgs.includes(org)) ?? "");
  carryOrg(me.org ? "" : session.org);
  followHolds();
  document.title = `${page?.title ?? "Not found"} · Holdgate`;
  fill(bar, navigation(open, page));
  fill(
    warnings,
    me.warnings.map((warning) => notice("warn", `${capital(warning)}.`)),
  );
  if (!page) {
    fill(main, empty("No such page for you", "It does not exist, or your role does not reach it."));
  } else if (route.query.org && route.query.org !== session.org) {
    fill(main, empty("No such org", "The org in this address does not exist, or is not yours."));
  } else if (!session.org && !page.withoutOrg) {
    fill(main, empty("No orgs yet", h("a.button.primary", { href: href("start") }, "Get started")));
  } else {
    fill(main, page.show(route));
  }
  bar.querySelector("[aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
  main.scrollTop = 0;
  main.focus();
}

function navigation(open, current) {
  const { me } = session;
  const link = (page) =>
    h("a", { href: href(page.name), "aria-current": page === current && "page" }, page.title);
  const standing = me.org ? `${me.roles.join(", ")} · ${me.org}` : "platform admin";
  const pickOrg = ({ target }) => {
    localStorage.setItem("org", target.value);
    go(current?.name ?? "", { org: target.value });
  };
  return [
    h("a.brand", { href: href("") }, h("img", { src: "console/logo.svg", alt: "" }), "Holdgate"),
    h("nav", { "aria-label": "Pages" }, open.filter((page) => !page.unlisted).map(link)),
    h(
      "div.account",
      !me.org &&
        me.orgs.length > 0 &&
        select(me.orgs, session.org, { "aria-label": "Org", onchange: pickOrg }),
      h("span.who", h("b.clip", { title: me.name }, me.name), h("small.clip", standing)),
      action("button.quiet", "Sign out", signOut),
    ),
  ];
}

followAddress(navigate);
addEventListener("sessionend", clear);
guardDecisions(toast);
watchSession();
navigate();
