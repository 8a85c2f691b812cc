// The scripts of the report. Those of the explorer are joined into one module, and declare what they share.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser, sourceType: "script" },
    rules: { eqeqeq: "error", "prefer-const": "error", "no-restricted-properties": ["error", { property: "innerHTML" }] },
  },
  { files: ["**/explorer.js", "**/page.js"], languageOptions: { sourceType: "module" } },
];
