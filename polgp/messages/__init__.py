"""The words of every note, doubt and title, with a module for each topic.

Each function in those modules is one kind of message: it takes the facts and gives a `Message`.
Code that must recognise one asks for its `kind`, and never reads its text. Refusals are worded
where they are raised.
"""

from polgp.messages.kinds import Doubt, Message, warn

__all__ = ["Doubt", "Message", "warn"]
