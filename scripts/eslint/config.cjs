// ESLint's settings for the page's scripts. scripts/lint installs it from npm, because Debian 12's is
// too old to parse them.
const { configs } = require('@eslint/js');
const globals = require('globals');

module.exports = [
  configs.recommended,
  {
    languageOptions: { ecmaVersion: 2023, sourceType: 'module', globals: globals.browser },
    rules: {
      'eqeqeq': 'error',
      'indent': ['error', 2, { CallExpression: { arguments: 'off' } }],
      'max-len': ['error', 120],
      'no-eval': 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': ['error', { destructuring: 'all' }],
      'quotes': ['error', 'single', { avoidEscape: true }],
      'semi': 'error',
      // Text from a target must never be parsed as markup.
      'no-restricted-properties': ['error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'write'].map((property) => ({ property }))],
    },
  },
];
