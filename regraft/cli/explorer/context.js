// The whole program around a firing, found by replaying its pass up to there.

const MAX_REPLAYED_DEPTH = 300;
const givenTerms = data.terms.length, givenLinks = data.links.length;

// A term in which some children have been replaced. Nothing is copied until it is shown.
class Patched {
  constructor(term) {
    this.reset(term);
  }

  reset(term) {
    this.term = term;
    this.children = new Map();
  }

  child(index) {
    const term = childOf(this.term, index);
    if (term !== undefined && !this.children.has(index)) this.children.set(index, new Patched(term));
    return this.children.get(index);
  }

  // The nodes on the way from here to a place, or null if there is no such place.
  wayTo(place) {
    const path = [], way = [this];
    for (; place !== NONE && path.length <= MAX_REPLAYED_DEPTH; place = data.places[place][0])
      path.push(data.places[place][1]);
    for (const index of path.reverse()) way.push(way.at(-1)?.child(index));
    return place === NONE && way.at(-1) ? { path, way } : null;
  }

  // Whether this is `term`. A shared subtree is rewritten only once, so `rewrites` says what else
  // a term may have become without a firing of its own.
  matches(term, rewrites) {
    if (!this.children.size)
      for (let now = this.term, hops = 0; now !== undefined && hops < 16; now = rewrites.get(now), hops++)
        if (now === term) return true;
    const [own, other] = [data.terms[this.term], data.terms[term]];
    if (own.length <= 3 || own.length !== other.length || formOf(this.term)[0] !== formOf(term)[0]) return false;
    return other.slice(3).every((child, index) =>
      this.children.has(index) ? this.children.get(index).matches(child, rewrites) : child === own[3 + index]);
  }

  asTerm() {
    if (!this.children.size) return this.term;
    const row = [...data.terms[this.term]];
    for (const [index, child] of this.children) row[3 + index] = child.asTerm();
    row[0] = row.slice(3).reduce((size, child) => size + sizeOf(child), 1);
    return data.terms.push(row) - 1;
  }
}

// The last of a pass's `firings` as a change of the whole program, which was `start` at first.
// It is null if the replay does not find at each place the very subtree that the rule was given.
function inContext(start, firings) {
  data.terms.length = givenTerms;
  data.links.length = givenLinks;
  const program = new Patched(start), rewrites = new Map();
  let found = null, isFaithful = true;
  for (const { place, change: [before, after] } of firings) {
    found = program.wayTo(place);
    isFaithful = place === NONE || (isFaithful && found !== null && found.way.at(-1).matches(before, rewrites));
    if (isFaithful) found.way.at(-1).reset(after);
    rewrites.set(before, after);
  }
  if (!isFaithful) return null;
  let [before, after, link] = firings.at(-1).change;
  for (let level = found.path.length - 1; level >= 0; level--) {
    const parent = found.way[level], index = found.path[level];
    [before, after] = [before, after].map((child) => {
      parent.child(index).reset(child);
      return parent.asTerm();
    });
    link = data.links.push([0, index, index, link, 0]) - 1;
  }
  return [before, after, link];
}
