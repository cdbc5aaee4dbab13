"""The declared type of every JSON document. A field's name here is a key that programs rely on."""
