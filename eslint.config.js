import js from "@eslint/js";
import globals from "globals";

const AS_MARKUP = "Text from a model or a meter must stay text: build nodes with shared/dom.js.";

export default [
  { ignores: ["**/cesium-*/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-syntax": [
        "error",
        { selector: "AssignmentExpression[left.property.name=/^(inner|outer)HTML$/]", message: AS_MARKUP },
        { selector: "CallExpression[callee.property.name=/^(insertAdjacentHTML|writeln|write)$/]", message: AS_MARKUP },
      ],
    },
  },
];
