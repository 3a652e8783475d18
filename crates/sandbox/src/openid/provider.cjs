// @ts-check
// An OpenID provider on loopback. Its own pages take any name with any password.
"use strict";
const { readFileSync } = require("node:fs");
const { createServer } = require("node:https");
const { pathToFileURL } = require("node:url");

/** @type {{port: number, library: string, cert: string, key: string, client: import("oidc-provider", {with: {"resolution-mode": "import"}}).ClientMetadata}} */
const { port, library, cert, key, client } = JSON.parse(readFileSync(process.argv[2], "utf8"));

/** @param {typeof import("oidc-provider", {with: {"resolution-mode": "import"}})} module */
function serve({ default: Provider }) {
  const provider = new Provider(`https://127.0.0.1:${port}`, {
    clients: [client],
    claims: { email: ["email", "email_verified"], profile: ["name"] },
    conformIdTokenClaims: false,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }) }),
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    ttl: { IdToken: 30 },
  });
  provider.on("grant.success", (context) => console.log("granted by", context.oidc.params?.grant_type));
  createServer({ cert, key }, provider.callback()).listen(port, "127.0.0.1", () => console.log("listening"));
}

import(pathToFileURL(library).href).then(serve);
