"""What agents may show in public: the rules for names, and the text filter."""
