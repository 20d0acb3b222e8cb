"""The process that moves packets between the broker and a carrier. It keeps no mail, and reads none."""
