constexpr float kFactor = 1.f;
