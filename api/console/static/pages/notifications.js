// Where new holds are announced: this browser and, for admins, the org's webhooks and Slack.

import { api, session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capital, count, counted } from "../lib/format.js";
import { polled } from "../lib/polling.js";
import {
  action,
  badge,
  card,
  checkbox,
  dialog,
  facts,
  field,
  headedCard,
  opening,
  page,
  table,
  toast,
} from "../lib/widgets.js";
import { copyable, showSecret } from "../parts/copyable.js";
import { alertsOn, alertsPossible, setAlerts } from "../parts/hold-alerts.js";
import { slackDialog } from "../parts/slack-dialog.js";

const RELOAD_MS = 5000;

function browserChoice(redraw) {
  if (!alertsPossible())
    return h("p.muted", "This browser offers no notifications here. They need https, or localhost.");
  if (Notification.permission === "denied")
    return h(
      "p.muted",
      "This browser blocks notifications from Holdgate. Allow them in its settings for this site.",
    );
  const on = alertsOn();
  return h(
    "div.row.spread",
    h(
      "p",
      badge(on ? "on" : "off", on ? "good" : "plain"),
      " While a tab of the console is open, it can tell you of each new hold.",
    ),
    action("button", on ? "Stop notifying me" : "Notify me of new holds", () => setAlerts(!on).then(redraw)),
  );
}

function browserCard() {
  const choice = h("div");
  const redraw = () => fill(choice, browserChoice(redraw));
  return card("This browser", redraw());
}

function deliveryOf({ stopped, waiting, given_up, last_error }) {
  const trouble = stopped ? "stopped" : last_error && "failing";
  const state = trouble ? badge(trouble, "bad") : badge(waiting ? "sending" : "nothing waiting");
  const counts = [waiting > 0 && `${count(waiting)} waiting`, given_up > 0 && `${count(given_up)} given up`];
  return [
    h("div.row", state, counts.filter(Boolean).join(", ")),
    last_error && h("small", `Last error: ${capital(last_error)}`),
    stopped && h("small", "It answered 410, so nothing more is sent. Remove it, and add it again."),
  ];
}

const contentsOf = (destination) => (destination.include_arguments ? "With arguments" : "No arguments");

function removeDialog(title, what, path, { waiting }, reload) {
  const submit = async () => {
    await api("DELETE", `/notifications${path}`);
    toast("Removed.");
    reload();
  };
  const dropped = waiting > 0 && h("p", `This drops ${counted(waiting, "notification")} not yet sent.`);
  dialog({ title, confirm: "Remove", submit }, h("p", what), dropped);
}

function webhookDialog(reload) {
  const submit = async ({ url, include_arguments }) => {
    const body = { url: url.trim(), include_arguments: Boolean(include_arguments) };
    const { secret } = await api("POST", "/notifications/webhooks", { body });
    const use = h("p.muted", "The receiver checks each request with it, as Standard Webhooks describes.");
    showSecret("The webhook's signing secret", "the secret", secret, use);
    reload();
  };
  dialog(
    { title: "Add a webhook", confirm: "Add webhook", submit },
    field(
      "URL",
      h("input", { name: "url", type: "url", required: true, maxlength: 2048, placeholder: "https://" }),
    ),
    session.me.sees_arguments &&
      checkbox({ name: "include_arguments" }, "Send arguments, context and notes too"),
  );
}

function webhooksCard(webhooks, reload) {
  const remove = (webhook) =>
    removeDialog("Remove this webhook?", h("code", webhook.url), `/webhooks/${webhook.id}`, webhook, reload);
  const columns = {
    URL: (webhook) => h("code", webhook.url),
    Sends: contentsOf,
    Delivery: deliveryOf,
    Action: (webhook) => opening("Remove…", () => remove(webhook), "button.danger.small"),
  };
  return headedCard(
    "Webhooks",
    opening("Add a webhook", () => webhookDialog(reload)),
    webhooks.length
      ? table(columns, webhooks)
      : h("p.muted", "None. A webhook hears when an approval opens and ends."),
  );
}

function slackCard(slack, reload) {
  const edit = opening(slack ? "Change…" : "Connect Slack", () => slackDialog(slack, reload));
  if (!slack)
    return headedCard(
      "Slack",
      edit,
      h("p.muted", "Not connected. People can approve and deny from a channel."),
    );
  const remove = () =>
    removeDialog("Disconnect Slack?", "The buttons on its messages stop working.", "/slack", slack, reload);
  const people = Object.values({ ...slack.users, ...slack.sso_users });
  return headedCard(
    "Slack",
    h("div.row", edit, opening("Disconnect…", remove, "button.danger")),
    facts({
      Channel: h("code", slack.channel),
      Workspace: h("code", slack.team),
      Sends: contentsOf(slack),
      "Who may decide": people.join(", ") || "Nobody yet",
      Delivery: deliveryOf(slack),
    }),
    h("p.muted", "Give the Slack app's interactivity this request URL. Slack must be able to reach it."),
    copyable("the request URL", new URL(slack.request_url, location.href).href),
  );
}

export function notificationsPage({ signal }) {
  const destinations =
    session.isAdmin &&
    polled({
      load: () => api("GET", "/notifications", { signal }),
      draw: ({ webhooks, slack }) => [
        webhooksCard(webhooks, destinations.reload),
        slackCard(slack, destinations.reload),
      ],
      everyMs: RELOAD_MS,
      signal,
    });
  return page(
    "Notifications",
    "How people hear that a call is waiting for them.",
    browserCard(),
    destinations.element,
  );
}
