// Code that runs an experiment, fitted to its settings.

import { serviceUrl } from "../api.js";

const url = serviceUrl.slice(0, -1);
const quoted = JSON.stringify;
const forHtml = (text) => text.replace(/[&"'<]/g, (character) => `&#${character.charCodeAt(0)};`);
const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const exampleReward = ({ reward }) => (reward.type === "binary" ? 1 : reward.max ?? reward.min ?? 19.9);

const exampleVisitor = ({ sticky, context }) => ({
  ...(sticky && { user_id: "user-42" }),
  ...(context.length && { context: Object.fromEntries(context.map((attribute) => [attribute, "example"])) }),
});

function webPage(experiment, key) {
  const { context } = exampleVisitor(experiment);
  const options = (experiment.sticky ? " data-remember" : "")
    + (context ? `\n  data-context='${forHtml(quoted(context)).replaceAll("&#34;", '"')}'` : "");
  return `<!-- In the <head> -->
<script src="${url}/manyarms.js"
  data-key="${key}"${options}></script>

${experiment.reward.type === "binary" ? slot(experiment) : slotForAmounts(experiment)}`;
}

function slot({ key, arms }) {
  const fields = arms.find(({ payload }) => payload?.constructor === Object)?.payload ?? {};
  const title = Object.keys(fields).find((field) => field !== "url" && typeof fields[field] === "string");
  const filling = (title ? ` data-manyarms-text="${forHtml(title)}"` : "") + (fields.url ? ' data-manyarms-href="url"' : "");
  const effect = arms.some(({ payload }) => payload != null)
    ? "The arm's payload replaces the text"
    : "The script names the arm in data-manyarms-arm, for your CSS";
  return `<!-- ${effect}. A click is the reward. -->
<a href="#" data-manyarms="${forHtml(key)}"${filling}>Your own text</a>`;
}

const slotForAmounts = ({ key }) => `<!-- A browser key cannot send amounts: reward from your backend, by user_id. -->
<p data-manyarms="${forHtml(key)}">Your own text</p>
<script>const userId = manyarms.remember();</script>`;

function python(experiment, key) {
  const options = Object.entries({ ...exampleVisitor(experiment), fallback: experiment.arms[0].key })
    .map(([option, value]) => `, ${option}=${quoted(value)}`);
  return `import manyarms

client = manyarms.Client(${quoted(url)}, ${quoted(key)})

decision = client.choose(${quoted(experiment.key)}${options.join("")})
print(decision.arm, decision.payload)

# Later, if the visitor does what you hoped for:
client.reward(decision.decision_id, ${exampleReward(experiment)})`;
}

const curl = (experiment, key) => String.raw`auth='Authorization: Bearer ${key}'

decision=$(curl -sS ${forShell(`${url}/choose`)} -H "$auth" \
  -d ${forShell(quoted({ experiment: experiment.key, ...exampleVisitor(experiment) }))})
echo "$decision"

id=$(echo "$decision" | cut -d '"' -f 4)
curl -sS ${forShell(`${url}/reward`)} -H "$auth" \
  -d '{"decision_id": "'"$id"'", "reward": ${exampleReward(experiment)}}'`;

export const SNIPPETS = {
  "Web page": { role: "browser", write: webPage },
  "Python": { role: "server", write: python },
  "curl": { role: "server", write: curl },
};
