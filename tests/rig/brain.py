"""What the scripted model does for one agent: follow AX's instructions, and carry out a test's tasks."""

import itertools
import json
import re
import threading
from collections import Counter, deque

from .claude import LETTER, parse_letter
from .model import Call, Fail, Say

_WAKE = re.compile(rf"AX message (msg_\w+) \(wake (\d+)\)({LETTER})?")
_WHOLE = " says: "
_TASK = re.compile(r"task-\d+-go")
_numbers = itertools.count(1)


class Gate:
    """An action that keeps the model thinking until the test opens it."""

    def __init__(self):
        self.reached = threading.Event()
        self._opened = threading.Event()

    def block(self):
        self.reached.set()
        self._opened.wait(240)

    def open(self):
        self._opened.set()


class Brain:
    def __init__(self, name):
        self.name = name
        self.turns = []
        self.wakes = []  # message ids, once for each time that a wake entered the conversation
        self.letters = []
        self.results = []  # (tool, text)
        self.on_wake = []  # actions to take first, at the next wake
        self.on_turn = lambda turn: ()  # given each request, returns further actions to take
        self.ignores_wakes = False
        self.answers = True
        self.habit = None  # given a letter, returns the actions to take in place of the obedient ones
        self.is_thrifty = False  # it does just what the instructions say: no ack, and all unread mail in one turn
        self.gets_context = True  # False for a provider that drops Codex's additional context
        self.turns_ended = 0
        self.failing = None  # the HTTP status with which the provider answers
        self._tasks = {}
        self._parts = {}
        self._todo = deque()
        self._seen = Counter()
        self._called = None
        self._earlier_results = []
        self._knows_of_unread = False
        self._lock = threading.Lock()

    def task(self, *actions):
        """A prompt that makes the model take these actions. Mail that holds it does too, before its reply."""
        prompt = f"task-{next(_numbers)}-go"
        self._tasks[prompt] = actions
        return prompt

    def texts(self):
        return [letter["text"] for letter in self.letters]

    def has_read(self, message_id):
        return any(letter["message_id"] == message_id for letter in self.letters)

    def results_of(self, tool):
        return [json.loads(text) for name, text in self.results if name == tool]

    def __call__(self, turn):
        with self._lock:
            self.turns.append(turn)
            if self.failing:
                return Fail(self.failing)
            self._read(turn)
            self._todo += self.on_turn(turn)
            if self.is_thrifty and self._knows_of_unread and not self._todo:
                self._todo.append(Call("get_message", {"all": True}))
            self.turns_ended += not self._todo  # but for a turn that ends at a gate
            action = self._todo.popleft() if self._todo else Say(f"turn-{len(self.turns)}-done")
            if isinstance(action, Gate):
                # The turn may be cut short here, and what was left of it must then never happen.
                rest, self._todo = self._todo, deque()
        if isinstance(action, Gate):
            action.block()
            return rest[0] if rest else Say("gate-passed")
        self._called = None if isinstance(action, Say) else action
        return action

    def _read(self, turn):
        results = [item for item in turn.items if item.kind == "result"]
        # Codex can drop a call to take a steer, and the last result is then an older call's.
        is_new, self._earlier_results = results != self._earlier_results, results
        if self._called and results and is_new:
            self._called, result = None, results[-1]
            self.results.append((result.tool, result.text))
            self._knows_of_unread = bool(re.search(r'[{,]"unread":\d', result.text))
            if result.tool == "get_message" and result.text.startswith(('{"message_id"', '{"messages"')):
                fetched = json.JSONDecoder().raw_decode(result.text)[0]
                for letter in fetched.get("messages", [fetched]):
                    self._answer(letter)
        told = [item.text for item in turn.items if item.kind in ("user", "system")]
        counts = Counter()
        for text in told:
            wakes = list(_WAKE.finditer(text))
            for wake in wakes:
                counts[key := wake.group(1, 2)] += 1
                if counts[key] > self._seen[key]:
                    self._seen[key] += 1
                    self._woken(wake, turn)
            for prompt in () if wakes else _TASK.findall(text):
                self._todo += self._tasks.pop(prompt, ())

    def _woken(self, wake, turn):
        self.wakes.append(wake[1])
        self._todo += self.on_wake
        self.on_wake = []
        if self.ignores_wakes:
            return
        if (rest := wake.string[wake.end() :]).startswith(_WHOLE):
            self._answer({"message_id": wake[1], "sender": "ax", "text": rest.removeprefix(_WHOLE)}, is_whole=True)
        elif letter := (parse_letter(wake[1], wake[3]) if wake[3] else self._letter_beside(wake[1], turn)):
            self._knows_of_unread = "unread" in letter
            self._answer(letter)
        else:
            self._todo.append(Call("get_message", {"message_id": wake[1]}))

    def _letter_beside(self, message_id, turn):
        """Codex can put it before the wake, as the result of no call."""
        loose = (item.text for item in turn.items if item.kind == "result" and not item.tool and self.gets_context)
        return next((json.loads(text) for text in loose if text.startswith(f'{{"message_id":"{message_id}"')), None)

    def _answer(self, letter, is_whole=False):
        if "text" not in letter:
            return
        letter["text"] = self._parts.pop(letter["message_id"], "") + letter["text"]
        if "next_offset" in letter:
            self._parts[letter["message_id"]] = letter["text"]
            self._todo.append(
                Call("get_message", {"message_id": letter["message_id"], "offset": letter["next_offset"]})
            )
            return
        if letter.get("already_fetched") and self.has_read(letter["message_id"]):
            return
        self.letters.append(letter)
        if self.habit:
            self._todo += self.habit(letter)
            return
        self._todo += self._tasks.pop(letter["text"], ())
        about = {"message_id": letter["message_id"]}
        if is_whole or (self.is_thrifty and not letter.get("expects_reply")):
            return
        if "in_reply_to" in letter or letter["sender"] == "ax" or not self.answers:
            self._todo.append(Call("ack_message", about))
        else:
            text = f"{self.name} read: {letter['text'][:200]}"
            self._todo.append(Call("reply", about | {"text": text, "outcome": "done"}))
