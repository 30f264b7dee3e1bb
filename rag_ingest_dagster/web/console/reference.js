// Draws the OpenAPI document.

import { h, show } from "./dom.js";
import { brand, heading, table, themeButton, withCommands } from "./parts.js";

const spec = await (await fetch("openapi.json")).json();

const nameOf = (schema) => schema.$ref.split("/").at(-1);
const resolved = (schema) => (schema.$ref ? spec.components.schemas[nameOf(schema)] : schema);

function typeOf(schema) {
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  if (resolved(schema).enum) return resolved(schema).enum.join(" | ");
  if (schema.$ref) return nameOf(schema);
  if (schema.type === "array") return `[${typeOf(schema.items)}]`;
  return schema.contentMediaType || schema.format === "binary" ? "file" : (schema.const ?? schema.format ?? schema.type ?? "any");
}

const fieldRow = (name, schema, required, about) => [
  [h("code", {}, name), required && h("small", {}, " required")],
  typeOf(schema),
  [withCommands(about), schema.default != null && h("small", {}, ` Default: ${JSON.stringify(schema.default)}`)],
];

const objectsIn = (schema) => (schema.$ref ? [schema] : (schema.anyOf ?? (schema.items ? [schema.items] : [])).flatMap(objectsIn));

function shape(title, schema, isInput, above = []) {
  const { properties, required = [], description } = resolved(schema.items ?? schema);
  if (!properties) return null;
  const rows = Object.entries(properties).map(([name, each]) => fieldRow(name, each, isInput && required.includes(name), each.description));
  const nested = Object.values(properties).flatMap(objectsIn).filter((each) => ![...above, title].includes(nameOf(each)));
  return [h("h3", {}, title), description && h("p", { class: "muted" }, withCommands(description)), table(["Field", "Type", ""], rows), nested.map((each) => shape(nameOf(each), each, isInput, [...above, title]))];
}

function example(method, path, operation, type, body) {
  const sample = body && resolved(body).examples?.[0];
  const lines = [
    `curl -X ${method} '${new URL(`.${path.replace(/\{(\w+)\}/, (_, name) => name.toUpperCase())}`, location)}'`,
    operation.security && '-H "Authorization: Bearer $TOKEN"',
    sample && `--json '${JSON.stringify(sample)}'`,
    type === "multipart/form-data" && "-F file=@guide.pdf",
  ];
  return h("pre", {}, lines.filter(Boolean).join(" \\\n  "));
}

function route([method, path, operation]) {
  const [type, content] = Object.entries(operation.requestBody?.content ?? {})[0] ?? [];
  const parameters = (operation.parameters ?? []).map((each) => fieldRow(each.name, each.schema, each.required, each.description));
  const [[code, success], ...refusals] = Object.entries(operation.responses);
  const answer = success.content?.["application/json"]?.schema;
  return h(
    "details",
    { class: "card route" },
    h("summary", {}, h("span", { class: `badge ${{ GET: "good", POST: "busy", DELETE: "bad" }[method]}` }, method), h("strong", {}, path), h("small", {}, operation.summary)),
    h(
      "div",
      { class: "stack" },
      h("p", {}, withCommands(operation.description)),
      example(method, path, operation, type, content?.schema),
      parameters.length > 0 && [h("h3", {}, "Parameters"), table(["Name", "Type", ""], parameters)],
      content && shape(`Body (${type})`, content.schema, true),
      answer && shape(`Answer (${code})${answer.items ? ": a list of" : ""}`, answer, false),
      h("h3", {}, "Other answers"),
      table(["Status", ""], refusals.map(([status, { description }]) => [status, withCommands(description)])),
    ),
  );
}

const routes = Object.entries(spec.paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, operation]) => [method.toUpperCase(), path, operation]));
const groups = Map.groupBy(routes, ([, , operation]) => operation.tags[0]);
show(
  document.body,
  h(
    "main",
    {},
    h("div", { class: "row apart" }, brand(), themeButton()),
    heading("HTTP API", withCommands("Send `Authorization: Bearer TOKEN` to every route but `/health`. A refusal is `{detail, field}`."), h("a", { class: "button", href: "openapi.json" }, "openapi.json")),
    [...groups].map(([name, members]) => h("section", { class: "routes" }, h("h2", {}, name), members.map(route))),
  ),
);
