import typescript from "typescript-eslint";

const markup = "/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML|srcdoc)$/";

export default [
  { ignores: ["dist", "*.js"] },
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-restricted-syntax": [
        "error",
        {
          selector: `:matches(Identifier, JSXIdentifier)[name=${markup}]`,
          message: "The pages share the dashboard's origin, so text never becomes markup.",
        },
      ],
    },
  },
];
