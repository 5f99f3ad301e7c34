// What a model's scoring expression calls on. See javascript.py.
const square = (x) => x * x;
const number = (x) => (typeof x === "number" && !Number.isNaN(x) ? x : null);
const level = (x, levels) => (Number.isInteger(x) && x >= 0 && x < levels ? x : null);

// For each class, the squared Mahalanobis distance and the log determinant, over the cells that
// are not null. A covariance is given by its lower triangle, and there may be one for all classes.
function measure([means, covariances], cells) {
  const seen = [...cells.keys()].filter((j) => cells[j] !== null);
  const solve = (factor, values) => {
    for (let i = 0; i < factor.length; i++) {
      for (let k = 0; k < i; k++) values[i] -= factor[i][k] * values[k];
      values[i] /= factor[i][i];
    }
    return values.slice(0, factor.length).reduce((sum, z) => sum + z * z, 0);
  };
  const factors = covariances.map((covariance) => {
    const factor = [];
    seen.forEach((j, i) => {
      const line = seen.slice(0, i + 1).map((k) => covariance[j][k]);
      line[i] = Math.sqrt(covariance[j][j] - solve(factor, line));
      factor.push(line);
    });
    return factor;
  });
  return means.flatMap((mean, c) => {
    const factor = factors[c % factors.length];
    const distance = solve(factor, seen.map((j) => cells[j] - mean[j]));
    return [distance, factor.reduce((sum, line, i) => sum + 2 * Math.log(line[i]), 0)];
  });
}

// For each output, the values of the leaves times how much of the row reaches each. See forest.py.
function leafSums({ roots, children, input, low, high, share, value }, cells) {
  const sums = value[0].map(() => 0);
  const visit = (node, reach) => {
    if (node < 0) return value[-1 - node].forEach((own, c) => (sums[c] += reach * own));
    const x = cells[input[node]];
    const first = x === null ? share[node] : Number(low[node] < x && x <= high[node]);
    if (first > 0) visit(children[node][0], reach * first);
    if (first < 1) visit(children[node][1], reach * (1 - first));
  };
  roots.forEach((root) => visit(root, 1));
  return sums;
}

// log Gamma(a) less Stirling's formula. Apart from that formula, large arguments keep their digits.
function stirlingRest(a) {
  if (a < 20) return stirlingRest(a + 1) + (a + 0.5) * Math.log1p(1 / a) - 1;
  const r = 1 / (a * a);
  return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / a;
}

// a log(x / a) - (x - a), which is 0 at x = a.
function decay(a, x) {
  const step = (x - a) / a;
  return a * ((step > -0.5 ? Math.log1p(step) : Math.log(x / a)) - step);
}

// 1 / (first + a1 / (b1 + a2 / (b2 + ...))) by Lentz's method; term(n) gives [an, bn].
function fraction(first, term) {
  const safe = (x) => x || 1e-300;
  let value = safe(first), c = value, d = 0;
  for (let n = 1; n < 1e6; n++) {
    const [a, b] = term(n);
    c = safe(b + a / c);
    d = 1 / safe(b + a * d);
    value *= c * d;
    if (!(Math.abs(c * d - 1) > 1e-15)) break;
  }
  return 1 / value;
}

// The regularised incomplete gamma function, as [lower, upper].
function gammaTails(a, x) {
  if (!(x > 0)) return [0, 1];
  const front = Math.exp(decay(a, x) - stirlingRest(a)) * Math.sqrt(a / (2 * Math.PI));
  if (!(front > 0)) return x < a ? [0, 1] : [1, 0];
  if (x > a + 1) {
    const upper = front * fraction(x + 1 - a, (n) => [n * (a - n), x + 2 * n + 1 - a]);
    return [1 - upper, upper];
  }
  let sum = 0;
  for (let n = 1, term = 1 / a; term > sum * 1e-17 && n < 1e7; n++) {
    sum += term;
    term *= x / (a + n);
  }
  return [front * sum, 1 - front * sum];
}
const upperGamma = (a, x) => gammaTails(a, x)[1];

// The chance that a chi-square with q degrees of freedom, over one with dof, exceeds ratio.
function upperF(q, dof, ratio) {
  if (!(ratio > 0)) return 1;
  const a = dof / 2, b = q / 2, x = 1 / (1 + ratio), y = 1 / (1 + 1 / ratio), n = a + b;
  const rest = stirlingRest(n) - stirlingRest(a) - stirlingRest(b);
  const front = Math.exp(decay(a, n * x) + decay(b, n * y) + rest) * Math.sqrt(a * b / n / (2 * Math.PI));
  const beta = (u, w, at) => front / u * fraction(1, (k) => {
    const m = Math.floor(k / 2);
    return [at * (k % 2 ? -(u + m) * (n + m) : m * (w - m)) / ((u + k - 1) * (u + k)), 1];
  });
  return x < (a + 1) / (n + 2) ? beta(a, b, x) : 1 - beta(b, a, y);
}

// Twice the nearer tail of a count.
function poissonTail(count, rate) {
  if (!(count >= 0)) return 0;
  const above = count === 0 ? 1 : gammaTails(count, rate)[0];
  return Math.min(2 * Math.min(above, upperGamma(count + 1, rate)), 1);
}

function verdict(probabilities, tails, beyond, threshold, measured, faults) {
  const [needs, impossible] = [faults, beyond].map((own) => own.filter((column) => column !== null));
  const found = { probabilities, typicality: null, needs, impossible };
  if (needs.length) return { ...found, probabilities: null, status: "atypical" };
  if (!measured) return { ...found, status: "no_data" };
  const typicality = impossible.length ? 0 : tails[probabilities.indexOf(Math.max(...probabilities))];
  return { ...found, typicality, status: typicality < threshold ? "atypical" : "called" };
}
