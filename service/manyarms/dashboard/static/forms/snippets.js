// Code that runs an experiment, fitted to its settings.

import { serviceUrl } from "../api.js";

const url = serviceUrl.slice(0, -1);
const quoted = JSON.stringify;
const forHtml = (text) => text.replace(/[&"'<]/g, (character) => `&#${character.charCodeAt(0)};`);
const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const exampleReward = ({ reward }) => (reward.type === "binary" ? 1 : reward.max ?? reward.min ?? 19.9);

const exampleContext = ({ context, features }) =>
  context.length + features.length > 0 && Object.fromEntries([...context, ...features].map((attribute) => [attribute, "example"]));

const ABOUT_USER_ID = `# A new visitor. Keep the id in their cookie or session, or use the id of their account:
# the same id always gets the same arm, and counts once.`;
const ABOUT_CONTEXT = `Replace each "example" with what you know of the visitor.`;

function webPage(experiment, key) {
  const context = exampleContext(experiment);
  const options = (experiment.sticky ? " data-remember" : "")
    + (context ? `\n  data-context='${forHtml(quoted(context)).replaceAll("&#34;", '"')}'` : "");
  return `<!-- In the <head>.${context ? ` ${ABOUT_CONTEXT}` : ""} -->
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

const lines = (...parts) => parts.filter(Boolean).map((part) => `${part}\n`).join("");

function python(experiment, key) {
  const { sticky } = experiment;
  const context = exampleContext(experiment);
  const options = [
    quoted(experiment.key),
    sticky && "user_id=user_id",
    context && `context=${quoted(context)}`,
    `fallback=${quoted(experiment.arms[0].key)}`,
  ];
  return `# Install, in a checkout of manyarms: pip install .
# Or, for the client alone: pip install ./service/manyarms/client
# and import manyarms_client as manyarms
${lines(sticky && "import uuid\n")}import manyarms

client = manyarms.Client(${quoted(url)}, ${quoted(key)})

${lines(sticky && `${ABOUT_USER_ID}\nuser_id = str(uuid.uuid4())\n`, context && `# ${ABOUT_CONTEXT}`)}\
decision = client.choose(${options.filter(Boolean).join(", ")})
print(decision.arm, decision.payload)

# Later, if the visitor does what you hoped for:
client.reward(decision.decision_id, ${exampleReward(experiment)})`;
}

function curl(experiment, key) {
  const { sticky } = experiment;
  const context = exampleContext(experiment);
  const fields = quoted({ experiment: experiment.key, ...(context && { context }) });
  const body = sticky ? `${forShell(`${fields.slice(0, -1)},"user_id":"`)}"$user_id"'"}'` : forShell(fields);
  const newVisitor = `${ABOUT_USER_ID}\nuser_id=$(od -An -N16 -tx1 /dev/urandom | tr -dc 0-9a-f)\n`;
  return String.raw`auth='Authorization: Bearer ${key}'

${lines(sticky && newVisitor, context && `# ${ABOUT_CONTEXT}`)}decision=$(curl -sS ${forShell(`${url}/choose`)} -H "$auth" \
  -d ${body})
echo "$decision"

id=$(echo "$decision" | cut -d '"' -f 4)
curl -sS ${forShell(`${url}/reward`)} -H "$auth" \
  -d '{"decision_id": "'"$id"'", "reward": ${exampleReward(experiment)}}'`;
}

export const SNIPPETS = {
  "Web page": { role: "browser", write: webPage },
  "Python": { role: "server", write: python },
  "curl": { role: "server", write: curl },
};
