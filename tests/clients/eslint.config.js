import js from "@eslint/js";
import globals from "globals";

// `npm run lint` runs from the top of the repository, so that it reaches the dashboard's files.
const DASHBOARD = "router/dashboard/assets/*.js";

export default [
  js.configs.recommended,
  { ignores: [DASHBOARD], languageOptions: { globals: globals.node } },
  // The browser test hands functions to the page.
  { files: [DASHBOARD, "**/dashboard.test.js"], languageOptions: { globals: globals.browser } },
  {
    // mongosh runs these files in one scope, which holds its own names and those of check.js.
    files: ["**/scenarios/*.js"],
    languageOptions: { sourceType: "script" },
    rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] },
  },
];
