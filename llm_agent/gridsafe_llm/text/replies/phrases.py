"""The classes of English words that a reply is read by. Each is a pattern, for text in lower case."""


def _any_of(words: str) -> str:
    """An underscore stands for a space."""
    return r"\b(?:{})(?![\w'])".format("|".join(words.split()).replace("_", r"\ "))


# Words of deciding, which alone may stand before a stated move.
SO = _any_of("so therefore thus hence")
SUBJECT = _any_of("i i'll i'd i'm i've we we'll let'?s my")
VERB = _any_of("""
    go going move moving head heading step stepping walk walking proceed continue travel venture explore
    advance wander turn take taking try choose choosing chosen pick picking select selected decided? opt
    answer say play recommend suggest with
""")
FILLER = _any_of("""
    you let me us will shall should must would am are have gonna need want like prefer think believe guess to
    for the a one cell tile square towards? in on it it's is best better safest time makes sense most just
    simply now first please definitely probably straight directly back keep ok okay alright well ahead and
    action direction
""")

# The parts of a label, such as "my final answer is" or "the safest option:".
GOOD = _any_of("""
    best better safest safer optimal correct sensible logical obvious smartest wisest ideal preferred only
    most_(?:promising|sensible|logical|efficient|direct|reasonable) (?<=the_)okay
""")
_MINE = _any_of("my our final next first current chosen selected recommended revised corrected updated")
QUALITY = f"(?:{GOOD}|{_MINE})"
ANSWER = _any_of(
    "action answer move direction decision choice output response reply box conclusion assistant"
)
OPTION = _any_of("option step bet way path route thing one pick play call guess course_of_action strategy")
IS = _any_of("is will_be would_be should_be must_be has_to_be seems(?:_to_be)? appears_to_be")

# What may follow a stated move.
FOR_NOW = _any_of(r"""
    now first again instead(?!_of) here please once direction then(?=\W*$) as_my_\w+(?:_move)?
    (?:by_)?(?:one|a|1)(?:_(?:step|cell|tile|square|space))? (?:for_)?this_(?:turn|time|step|move)
""")
REASON = _any_of("""
    to towards? because since as so for in_order onto where which away from while given based avoiding along
    keeping bringing getting rather_than instead_of
""")

# What makes a move something other than this turn's choice.
NOT_NOW = _any_of(r"""
    if unless otherwise else when whether once until suppose imagine let's_say maybe perhaps either
    alternatively then next(?=,|_i|_we) later finally eventually afterwards? subsequently following from_there
    next_(?:turn|time) after(?!_(?:all|careful|\w+ing_(?:the|all|my|each|it))) had normally usually ideally
    (?:should|shall|do)_(?:i|we) or(?=_?$) failing at_first initially
""")
HAZARD = _any_of(r"""
    walls? water mou?ld lava blocked drown\w* danger\w* dead risk\w* trap unsafe bad worse worst wrong
    obstacles? impossible
""")
NEGATION = r"(?:n't\b|" + _any_of(r"not never no cannot neither nor without avoid\w*") + ")"
NOT_MINE = rf"{NEGATION}|{HAZARD}|e\.g\.|" + _any_of(r"""
    example sample (?<!json_)(?<!ed_)format such_as previous\w* last earlier history says? said told fallback
    backup alternatives? rejected options moves directions choices plan route sequence could can might
    like_this return template
""")

# What is looked for in the text after a stated move.
SECOND_THOUGHT = r"^or\b|" + _any_of(r"""
    wait actually oops hm+ sorry scratch correction corrected revised? reconsider\w* second_thoughts? mistake
    never_mind nope hold_on instead(?!_of) i_meant? kidding no(?=[,.!]|$|_[-\u2014\u2013]) then_again
    switch\w* chang\w*_(?:my|that|it|to) make_that reflection disregard ignore_(?:that|the) misread undo
    cancel (?:take|taking)_(?:that|it)_back (?:last|previous|earlier)_(?:answer|reply)
""")
CONTRAST = _any_of("but however although though except unfortunately yet")
INTENT = _any_of(r"""
    better best safer safest should must prefer\w* correct optimal sensible choose closer reach(?:es)? wins
    i'm i'll i'd let's i_(?:am_\w+ing|will|want|need|pick) my_(?:real|actual|move|choice|answer|pick)
""")
GOING = _any_of("go going move moving head heading step take pick answer: action: move:")
PLAN = _any_of(r"if otherwise then after\w* next later following from_there once had eventually")
DISMISSAL = rf"{NEGATION}|{HAZARD}|" + _any_of("would could further farther away than instead_of")
